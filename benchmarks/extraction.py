"""Photo bytes to instances on the CPU, against both baselines, taking turns on the same photos and cores."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

from joblib import cpu_count

from benchmarks.baselines import FaceOnly, ImmichShaped
from benchmarks.options import parser_for
from benchmarks.timing import read_set, seconds
from personrec.arrays import Floats
from personrec.models.bundle import Bundle
from personrec.models.crops import CropRequest, Pyramid, Runner
from personrec.vision.extractor import Extractor

PHOTOS_PER_SET = {"everyday": 128, "actors": 100, "street": 53, "large": 48}
_ROUNDS = 3
# Once through, a face pipeline's turn would last under a second, and vary by a tenth from run to run.
_FACE_REPEATS = 5
_STAGES = ("decode", "people", "faces", "face cue", "appearance cues")


class Ours:
    """An extractor that adds up the time of each stage. A network's time includes drawing its views."""

    def __init__(self, extractor: Extractor) -> None:
        self.in_flight = extractor.concurrency
        self.tally: Counter[str] = Counter()
        self._extractor, self._engine, self._lock = extractor, extractor.engine, Lock()
        extractor.engine = self

    def __call__(self, data: bytes) -> None:
        with self._timing("all"):
            with self._timing("decode"):
                photo = self._extractor.decode(data)
            (instances,) = self._extractor.extract([photo])
        with self._lock:
            self.tally["instances"] += len(instances)

    def bind(self, photos: Sequence[Pyramid]) -> Runner:
        runner = self._engine.bind(photos)

        def timed(index: int, request: CropRequest) -> Floats:
            with self._timing(request.role):
                return runner([(index, request)])[0]

        return lambda requests: [timed(*request) for request in requests]

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        with self._lock:
            self.tally[stage] += time.perf_counter() - start


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of the usual number of photos")
    options = parser.parse_args()
    full, face = (
        Ours(Extractor(Bundle(cues), models_dir=options.models, cache_dir=options.cache_dir, device="cpu"))
        for cues in ("all", "face")
    )
    face_only, faces = FaceOnly(options.models, options.cache_dir, cpu_count()), {}
    pipelines = (full, ImmichShaped(faces, cpu_count()), face, face_only)

    rates = ["set | faces a photo | all cues | Immich-shaped | ratio | `--cues face` | face-only | ratio"]
    costs = [" | ".join(["set", "people a photo", *_STAGES, "the rest", "total"])]
    for name, count in PHOTOS_PER_SET.items():
        photos = read_set(options.photos / name, max(_ROUNDS, round(count * options.share)))
        faces.update({data: face_only(data) for data in photos})
        for pipeline in pipelines:
            seconds(pipeline, photos[:: len(photos) // 3], pipeline.in_flight)
        full.tally.clear()
        spent = Counter()
        for turn in range(_ROUNDS):
            for pipeline in pipelines[:: -1 if turn % 2 else 1]:
                repeats = _FACE_REPEATS if pipeline in (face, face_only) else 1
                spent[pipeline] += (
                    seconds(pipeline, photos[turn::_ROUNDS] * repeats, pipeline.in_flight) / repeats
                )
        ours, immich, ours_face, baseline = (len(photos) / spent[pipeline] for pipeline in pipelines)
        face_count = sum(len(faces[data]) for data in photos) / len(photos)
        rates.append(
            f"`{name}` | {face_count:.1f} | {ours:.1f} | {immich:.1f} | {ours / immich:.2f} | "
            f"{ours_face:.1f} | {baseline:.1f} | {ours_face / baseline:.2f}"
        )
        stages = [full.tally[stage] for stage in _STAGES]
        stages_ms = [
            f"{1000 * value / len(photos):.0f}"
            for value in (*stages, full.tally["all"] - sum(stages), full.tally["all"])
        ]
        costs.append(" | ".join([f"`{name}`", f"{full.tally['instances'] / len(photos):.1f}", *stages_ms]))
    _print_table(f"Photos a second on {cpu_count()} cores", rates)
    _print_table("Milliseconds of one core for a photo, with all cues", costs)


def _print_table(title: str, rows: list[str]) -> None:
    rule = " | ".join("---" for _ in rows[0].split("|"))
    print(title, "", *(f"| {row} |" for row in (rows[0], rule, *rows[1:])), "", sep="\n")


if __name__ == "__main__":
    main()
