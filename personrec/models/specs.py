"""The weights files, and where they come from."""

import hashlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from personrec.errors import SetupError

NetworkRole = Literal["people", "faces", "face cue", "appearance cues"]

DECODE_SIDE_PX = 960
"""A 12-megapixel photo is decoded at half size, which leaves the faces of a large group fit to recognise."""


class FacesRefusedError(SetupError):
    """The hub answered, and will not serve a face model."""


@dataclass(frozen=True, slots=True)
class Spec:
    role: NetworkRole
    repo: str
    file_name: str
    sha256: str
    licence: str

    @property
    def is_face_model(self) -> bool:
        return self.role in ("faces", "face cue")


DETR = Spec(
    "people",
    "facebook/detr-resnet-50",
    "model.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    "Apache-2.0",
)
YUNET = Spec(
    "faces",
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar_int8bq.onnx",
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
    "MIT",
)
SFACE = Spec(
    "face cue",
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    "Apache-2.0",
)
DINO = Spec(
    "appearance cues",
    "facebook/dinov2-small",
    "model.safetensors",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    "Apache-2.0",
)
SPECS = (YUNET, SFACE, DETR, DINO)


@cache
def code_digest(*patterns: str) -> str:
    """Of the files of `personrec` that match, to name a cache of what they compute."""
    digest = hashlib.sha256()
    for pattern in patterns:
        for path in sorted(Path(__file__).parents[1].glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def fetch_weights(spec: Spec, models_dir: Path | None, cache_dir: Path) -> Path:
    """The checked file: from `models_dir`, else from a cache, and only then from the hub.

    An existing Hugging Face cache is read but never written; downloads go under `cache_dir`.
    """
    from huggingface_hub import try_to_load_from_cache  # Slow to import, and most users of specs never fetch.

    if models_dir is not None and (own := _in_folder(spec, models_dir)):
        return own
    for hub_cache in (cache_dir / "hub", None):
        cached = try_to_load_from_cache(spec.repo, spec.file_name, cache_dir=hub_cache)
        if isinstance(cached, str) and _matches(spec, Path(cached)):
            return Path(cached)
    return _from_hub(spec, cache_dir / "hub")


def download(folder: Path, specs: Iterable[Spec], models_dir: Path | None = None) -> list[Path]:
    """Fill a folder that `--models` accepts, with a subfolder for each repository."""
    paths = []
    for spec in specs:
        target = folder / spec.repo / spec.file_name
        if not (target.is_file() and _matches(spec, target)):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            with TemporaryDirectory(dir=folder) as scratch:
                shutil.copyfile(fetch_weights(spec, models_dir or folder, Path(scratch)), target)
        paths.append(target)
    return paths


def _in_folder(spec: Spec, folder: Path) -> Path | None:
    if not folder.is_dir():
        raise SetupError(f"The models folder {folder} does not exist: correct --models, or leave it out.")
    places = (folder / spec.repo, folder / Path(spec.repo).name, folder)
    for path in (place / spec.file_name for place in places):
        if path.is_file():
            digest = _sha256(path)
            if digest == spec.sha256:
                return path
            # Two repositories share a file name, so the other's file is no mistake.
            if all(digest != other.sha256 for other in SPECS):
                raise SetupError(f"{path} is not the file of {spec.repo}: its SHA-256 must be {spec.sha256}.")
    return None


def _from_hub(spec: Spec, hub_cache: Path) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    try:
        path = Path(hf_hub_download(spec.repo, spec.file_name, cache_dir=hub_cache))
    except (OSError, httpx.HTTPError) as error:
        answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
        refused = isinstance(answer, HfHubHTTPError) and answer.response.status_code in (401, 403, 451)
        if refused and spec.is_face_model:
            raise FacesRefusedError(
                f"The model hub refuses the face models: download {_address(YUNET)} and {_address(SFACE)} "
                "on another network, put both in one folder, and pass it as --models."
            ) from error
        raise SetupError(
            f"Could not download {_address(spec)} ({type(answer or error).__name__}): check the network and "
            "the disk, or pass a folder that holds it as --models."
        ) from error
    if not _matches(spec, path):
        raise SetupError(f"{path} does not have the SHA-256 {spec.sha256}: delete it and try again.")
    return path


def _address(spec: Spec) -> str:
    return f"https://huggingface.co/{spec.repo}/resolve/main/{spec.file_name}"


def _matches(spec: Spec, path: Path) -> bool:
    return _sha256(path) == spec.sha256


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
