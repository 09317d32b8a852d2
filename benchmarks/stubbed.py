"""The `personrec` command with extraction stubbed out: every photo shows one of five made-up people."""

import zlib

import numpy as np

from personrec.library.extraction import Extraction
from personrec.models.bundle import Bundle
from personrec.vision.appearance_cues import dimensions
from personrec.vision.instances import QUALITIES, Instances
from personrec_services.extraction import actor

WIDTHS = {"face": 128, **dimensions()}
BOXES = np.array([[[0.2, 0.1, 0.6, 0.9], [0.3, 0.1, 0.5, 0.3], [0.33, 0.15, 0.47, 0.3]]], dtype=np.float32)
SEEN = {
    "face_score": 0.93,
    "face_px": 110,
    "face_sharpness": 0.8,
    "face_norm": 12,
    "body_score": 0.99,
    "body_px": 400,
}
QUALITY_ROW = np.array([[SEEN.get(name, 0) for name in QUALITIES]], dtype=np.float32)
VERSIONS = Bundle("all").cue_versions
_random = np.random.default_rng(0)
_FACES = _random.integers(-60, 60, (5, WIDTHS["face"]), dtype=np.int8)


def made_up(requests):
    results = []
    for request in requests:
        cues = {name: _random.integers(-40, 40, (1, width), dtype=np.int8) for name, width in WIDTHS.items()}
        cues["face"] += _FACES[zlib.crc32(request.photo_id.encode()) % len(_FACES)]
        results.append(Extraction(Instances(BOXES.copy(), QUALITY_ROW.copy(), cues), VERSIONS, 4032, 3024))
    return results


class ExtractorActor(actor.ExtractorActor):
    def _load(self, *_):
        return 64, 1

    def _read(self, requests):
        return made_up(requests), {}


if __name__ == "__main__":
    from personrec_services import cli

    actor.ExtractorActor = ExtractorActor
    cli.main()
