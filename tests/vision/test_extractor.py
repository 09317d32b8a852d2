import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from benchmarks.agreement import cosines
from personrec.models.bundle import Bundle
from personrec.vision.extractor import Extractor
from personrec.vision.faces import MAX_PEOPLE
from personrec.vision.geometry import iou, pick
from personrec.vision.instances import UserBox
from tests.vision.scenes import (
    ASTRONAUT,
    ASTRONAUT_FACE,
    CAMERAMAN,
    COFFEE,
    group,
    hidden_face,
    people_in,
    photo,
    resized,
)

WHOLE = (0.0, 0.0, 1.0, 1.0)
# What undoes each EXIF orientation.
STORED = {
    1: None,
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture(scope="module")
def astronaut(extractor):
    return people_in(extractor, ASTRONAUT)


def likeness(first, second, cue="face"):
    return cosines(first.cues[cue][:1], second.cues[cue][:1]).item()


def test_a_portrait_has_one_person_with_every_cue(astronaut):
    assert len(astronaut) == 1
    assert iou(astronaut.boxes("face"), np.float32([ASTRONAUT_FACE])).item() > 0.7
    assert astronaut.cues.keys() == Bundle("all").cue_versions.keys()
    assert all(cue.dtype == np.int8 and cue.any() for cue in astronaut.cues.values())
    assert sum(cue.nbytes for cue in astronaut.cues.values()) <= 2500
    assert astronaut.quality_of("face_yaw") < 0.3 < astronaut.quality_of("body_shown") < 0.8


def test_nobody_gives_no_rows_of_the_same_width(extractor, astronaut):
    nobody = people_in(extractor, COFFEE)
    assert len(nobody) == 0
    assert len(type(nobody).join([nobody, astronaut])) == 1


def test_clothes_tell_somebody_whose_face_is_hidden(extractor, astronaut):
    hidden = people_in(extractor, hidden_face())
    assert np.isnan(hidden.boxes("face")).all()
    assert not hidden.cues["face"].any()
    assert (
        likeness(hidden, astronaut, "body")
        > 0.5
        > likeness(people_in(extractor, CAMERAMAN), astronaut, "body")
    )


def test_blur_lowers_sharpness(extractor, astronaut):
    blurred = people_in(extractor, resized(resized(ASTRONAUT, 96, 96), 512, 512))
    assert 0 < blurred.quality_of("face_sharpness")[0] < astronaut.quality_of("face_sharpness")[0] - 0.1


def test_the_face_cue_is_the_same_when_it_runs_alone(face_extractor, astronaut):
    alone = people_in(face_extractor, ASTRONAUT)
    assert list(alone.cues) == ["face"]
    assert np.array_equal(alone.cues["face"], astronaut.cues["face"])
    assert not np.isnan(alone.xyxy).any()


def test_faceless_needs_no_face_files(cache_dir, tmp_path):
    faceless = Extractor(
        Bundle("faceless"), models_dir=tmp_path, cache_dir=cache_dir, device="cpu", threads=1
    )
    user_box = UserBox(ASTRONAUT_FACE, "face")
    found = people_in(faceless, ASTRONAUT, [user_box])
    assert found.cues.keys() == {"head", "upper", "body", "scene", "surroundings"}
    assert (len(found), pick(found, user_box)) == (1, 0)


def test_neither_batch_nor_threads_change_a_result(extractor):
    photos = [photo(pixels) for pixels in (ASTRONAUT, COFFEE, CAMERAMAN, ASTRONAUT[:, ::-1])]
    with ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(lambda one: extractor.extract([one])[0], photos))
    for alone, together in zip(apart, extractor.extract(photos), strict=True):
        np.testing.assert_array_equal(alone.xyxy, together.xyxy)
        np.testing.assert_equal(dict(alone.cues), dict(together.cues))


def test_every_orientation_gives_the_same_boxes(extractor):
    found = []
    for orientation, turn in STORED.items():
        image, exif, file = Image.fromarray(ASTRONAUT[:448]), Image.Exif(), io.BytesIO()
        exif[0x0112] = orientation
        (image if turn is None else image.transpose(turn)).save(file, "JPEG", quality=95, exif=exif)
        found.append(extractor.extract([extractor.decode(file.getvalue())])[0].xyxy)
    np.testing.assert_allclose(np.stack(found), np.stack(found[:1] * 8), atol=0.03)


@pytest.mark.parametrize("side_px", [64, 400, 1500])
def test_a_face_that_fills_the_frame(face_extractor, astronaut, side_px):
    found = people_in(face_extractor, resized(ASTRONAUT[70:175, 178:272], side_px, side_px * 10 // 9))
    assert len(found) == 1
    assert likeness(found, astronaut) > 0.7
    assert pick(found, UserBox(WHOLE, "face")) == 0


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_photo_without_exif(extractor, astronaut, turns):
    assert likeness(people_in(extractor, np.rot90(ASTRONAUT, turns)), astronaut) > 0.9


@pytest.mark.parametrize("tile_px", [200, 56])
def test_sixty_faces(extractor, astronaut, tile_px):
    faces = people_in(extractor, group(6, 10, tile_px)).cues["face"]
    assert (cosines(faces, astronaut.cues["face"]) > 0.5).sum() == 60


def test_a_crowd_is_cut_to_the_limit(face_extractor):
    assert len(people_in(face_extractor, group(15, 22, 90))) == MAX_PEOPLE


@pytest.mark.parametrize("axis", [0, 1])
def test_a_panorama_is_searched_from_end_to_end(extractor, axis):
    filler = resized(COFFEE, 512, 512)
    found = people_in(extractor, np.concatenate([ASTRONAUT, *[filler] * 7, hidden_face(), filler], axis=axis))
    middles = (found.boxes("body")[:, 1 - axis] + found.boxes("body")[:, 3 - axis]) / 2
    assert sorted((middles * 10).astype(int)) == [0, 8]


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (1, 5000), (60000, 2), (31, 17)])
def test_tiny_and_thin_photos(extractor, size):
    user_box = UserBox(WHOLE, "body")
    found = people_in(extractor, np.full((size[1], size[0], 3), 90, dtype=np.uint8), [user_box])
    assert pick(found, user_box) is not None
    assert np.isfinite(found.quality).all()


@pytest.mark.parametrize("part", ["face", "head", "body"])
def test_a_hint_on_nobody_makes_somebody(extractor, part):
    user_box = UserBox((0.7, 0.1, 0.95, 0.5), part)
    found = people_in(extractor, COFFEE, [user_box, user_box])
    assert (len(found), pick(found, user_box)) == (1, 0)
    assert found.cues["body"].any()
    assert ((found.xyxy[:, :2] >= 0) & (found.xyxy[:, :2] <= 1)).all()


@pytest.mark.parametrize("xyxy", [ASTRONAUT_FACE, (0.2, 0.0, 0.75, 0.6), (0.4, 0.18, 0.48, 0.28)])
def test_a_loose_or_tight_hint_does_not_duplicate(extractor, astronaut, xyxy):
    found = people_in(extractor, ASTRONAUT, [UserBox(xyxy, "face")])
    assert (len(found), pick(found, UserBox(xyxy, "face"))) == (1, 0)
    assert likeness(found, astronaut) > 0.999


def test_a_hint_finds_a_face_too_small_for_the_search(face_extractor, astronaut):
    pixels = group(1, 1, 50)
    pixels[400:1500, 900:2000] = resized(ASTRONAUT[20:260, 105:345], 1100, 1100)
    user_box = UserBox((20 / 2016, 110 / 1512, 46 / 2016, 140 / 1512), "face")
    assert len(people_in(face_extractor, pixels)) == 1
    found = people_in(face_extractor, pixels, [user_box])
    assert likeness(found.take([pick(found, user_box)]), astronaut) > 0.5


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_warm_start_needs_no_torch_and_memory_is_bounded(extractor, face_models, cache_dir):
    script = """
import re, sys
from pathlib import Path
from personrec.models.bundle import Bundle
from personrec.vision.extractor import Extractor
from tests.vision.scenes import group, people_in
models_dir, cache_dir = map(Path, sys.argv[1:])
extractor = Extractor(Bundle("all"), models_dir=models_dir, cache_dir=cache_dir, device="cpu", threads=2)
people_in(extractor, group(12, 20, 100))
people_in(extractor, group(2, 30, 200, size=(9000, 520)))
print("torch" in sys.modules, re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""
    output = subprocess.run(
        [sys.executable, "-c", script, face_models, cache_dir], capture_output=True, text=True, check=True
    ).stdout
    imported_torch, peak_kib = output.split()
    assert imported_torch == "False"
    assert int(peak_kib) < 1 << 20


def test_no_pet_has_a_human_face(extractor, shared_photos):
    for number in (2, 9, 22, 25, 33, 72, 101, 106):
        [found] = extractor.extract(
            [extractor.decode((shared_photos / "pets" / f"{number:04}.jpg").read_bytes())]
        )
        assert not found.quality_of("face_score").any()
