import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.agreement import agreement, cosines
from personrec.models.bundle import Bundle
from personrec.models.crops import CropRequest, Pyramid, affine
from personrec.models.engines.batched import BatchedEngine
from personrec.models.engines.cuda_graphs import CudaGraphCache, max_crops
from personrec.models.engines.device_crops import DeviceCrops
from personrec.models.networks.catalogue import build
from personrec.models.specs import SFACE
from personrec.vision.extractor import Extractor
from tests.vision.scenes import ASTRONAUT, CAMERAMAN, COFFEE, group, hidden_face, photo, resized

CROP_SIZES = {"people": (64, 64), "faces": (64, 64), "face cue": (112, 112), "appearance cues": (112, 56)}


@pytest.fixture(scope="module")
def reference(weights):
    return BatchedEngine(weights, "cpu", half=False)


def test_a_view_shows_the_pixels_that_its_frame_names():
    request = CropRequest("faces", (40, 20), affine((120, 60), (40, 20), (40, 20))[None])
    np.testing.assert_array_equal(Pyramid(ASTRONAUT).draw(request)[0], ASTRONAUT[50:70, 100:140])


def test_a_shrunken_view_does_not_alias():
    stripes = np.tile(np.uint8([0, 0, 0, 200]), (512, 128))[..., None].repeat(3, axis=2)
    view = Pyramid(stripes).draw(
        CropRequest("faces", (64, 64), affine((256, 256), (512, 512), (64, 64))[None])
    )
    assert (view == 50).all()


def test_views_drawn_on_the_device_are_those_drawn_on_the_host():
    photos = [Pyramid(pixels) for pixels in (ASTRONAUT, COFFEE, COFFEE[:3, :1])]
    affines = np.stack([affine((200, 100), (side, side), (48, 64), 0.4) for side in (20, 30, 150, 900)])
    requests = [(index, CropRequest("faces", (48, 64), affines)) for index in range(3)]
    drawn = torch.cat(list(DeviceCrops(photos, torch.device("cpu")).draw(requests, (48, 64), most=5)))
    np.testing.assert_allclose(
        drawn, np.concatenate([photos[index].draw(request) for index, request in requests]), atol=1
    )


def test_sface_is_the_network_in_its_file(weights, face_models):
    face = resized(ASTRONAUT[50:190, 155:295], 112, 112)[None].astype(np.float32)
    original = cv2.dnn.readNet(str(face_models / SFACE.file_name))
    original.setInput(np.ascontiguousarray(face.transpose(0, 3, 1, 2)), "data")
    ours = build("face cue", weights["face cue"])(torch.tensor(face))
    np.testing.assert_allclose(ours[:, :128], original.forward(), atol=1e-3)


def assert_agree(report):
    assert report.cosines.keys() == Bundle("all").cue_versions.keys()
    assert {name: low for name, values in report.cosines.items() if (low := values.min()) < 0.99} == {}
    assert np.mean(report.overlaps > 0.7) >= 0.9


def test_openvino_agrees_with_torch(extractor, reference):
    photos = [
        photo(pixels)
        for pixels in (ASTRONAUT[:, ::-1], CAMERAMAN[:, ::-1], hidden_face(), ASTRONAUT[75:180, 200:280] // 2)
    ]
    assert_agree(agreement(extractor.engine, reference, photos))


def test_openvino_agrees_with_torch_on_photos_that_it_was_not_calibrated_on(
    extractor, reference, shared_photos
):
    paths = [
        path
        for name in ("actors", "profiles", "street")
        for path in sorted((shared_photos / name).glob("*.jpg"))[:4]
    ]
    assert_agree(
        agreement(extractor.engine, reference, [extractor.decode(path.read_bytes()) for path in paths])
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="It needs a GPU.")
def test_cuda_agrees_with_the_cpu(weights, reference):
    """The second batch replays what the first recorded."""
    engine = BatchedEngine(weights, "cuda", half=True)
    for batch in ((ASTRONAUT, CAMERAMAN, COFFEE), (CAMERAMAN[:, ::-1], ASTRONAUT[:, ::-1], COFFEE)):
        assert_agree(agreement(engine, reference, [photo(pixels) for pixels in batch]))


def test_every_network_survives_half_precision(weights, reference):
    """Views are small, as half precision is slow on a CPU."""
    requests = [
        (0, CropRequest(role, size, affine((225, 120), (140, 140), size)[None]))
        for role, size in CROP_SIZES.items()
    ]
    engines = (BatchedEngine(weights, "cpu", half=True), reference)
    for half, single in zip(
        *(engine.bind([Pyramid(ASTRONAUT)])(requests) for engine in engines), strict=True
    ):
        assert cosines(half.reshape(1, -1), single.reshape(1, -1)) > 0.999


class DeviceWatch(TorchDispatchMode):
    """Notes where the tensors of every operation lie."""

    def __init__(self):
        super().__init__()
        self.devices = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.devices |= {each.device.type for each in args if isinstance(each, torch.Tensor)}
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("role", CROP_SIZES)
def test_no_network_involves_the_host_so_cuda_can_record_it(weights, role):
    """The meta device holds no values, so reading one fails there too."""
    graphs = CudaGraphCache({role: weights[role]}, torch.device("meta"), torch.float16)
    crops = torch.empty((3, *CROP_SIZES[role][::-1], 3), device="meta")
    with DeviceWatch() as watch:
        assert len(graphs.run(role, crops)) == 3
    assert watch.devices == {"meta"}


def test_more_views_than_a_batch_holds_come_back_in_order(reference):
    size = (512, 384)
    affines = np.stack([affine((256, 10 * row), size, size) for row in range(max_crops(size) + 3)])
    runner = reference.bind([Pyramid(ASTRONAUT)])
    (together,) = runner([(0, CropRequest("faces", size, affines))])
    for row in (0, len(affines) - 4, len(affines) - 1):
        (alone,) = runner([(0, CropRequest("faces", size, affines[[row]]))])
        np.testing.assert_allclose(together[row], alone[0], atol=1e-3)


def test_the_batched_engine_keeps_photos_apart(reference, cache_dir):
    batched = Extractor(Bundle("all"), cache_dir=cache_dir, engine=reference)
    photos = [photo(pixels) for pixels in (ASTRONAUT, COFFEE, CAMERAMAN, group(1, 3, 200, size=(640, 400)))]
    for one, together in zip(photos, batched.extract(photos), strict=True):
        (alone,) = batched.extract([one])
        np.testing.assert_allclose(alone.xyxy, together.xyxy, atol=1e-3)
        for name, vectors in alone.cues.items():
            assert (cosines(vectors, together.cues[name])[vectors.any(axis=1)] > 0.999).all()


def test_the_gpu_script_imports_without_what_gpu_machines_lack():
    lacking = [
        "ray",
        "kafka",
        "faiss",
        "openvino",
        "pydantic",
        "obstore",
        "pi_heif",
        "onnx",
        "skimage",
        "huggingface_hub",
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({lacking})); import benchmarks.gpu"
    subprocess.run([sys.executable, "-c", script], check=True)
