"""Recognition at scale, on synthetic vectors and one core: `python -m benchmarks.recognition`."""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice

import numpy as np

from personrec.arrays import unit
from personrec.models.calibration import committed
from personrec.recognition.answers import Feedback, Subject
from personrec.recognition.classifier import fit_classifier
from personrec.recognition.recogniser import Recogniser, retrain
from personrec.recognition.retraining import one_thread, whole_gallery
from personrec.vision.appearance_cues import dimensions
from personrec.vision.instances import QUALITIES, Instances

DIMENSIONS = {"face": 128, **dimensions()}
PEOPLE, TAGS, INSTANCES = 581, 6_443, 100_000
PER_PHOTO, PHOTOS_PER_OCCASION, GUESTS = 3, 100, 15
FACE_SHOWS, STRANGERS = 0.7, 0.2
ALIKE = {"face": 0.65, "head": 0.5, "upper": 0.7, "body": 0.65, "scene": 0.0, "surroundings": 0.0}
QUALITY_VALUES = {"face_score": 0.9, "face_px": 100, "face_yaw": 0.2, "face_sharpness": 0.8, "face_norm": 12}


def photos(tagged_share: float) -> Iterator[tuple[str, Subject, list[str | None]]]:
    """An endless library: a party a day, three people a photo. Each comes with who is really in it."""
    random = np.random.default_rng(0)

    def draw(rows: int, cue: str) -> np.ndarray:
        return unit(random.standard_normal((rows, DIMENSIONS[cue]), dtype=np.float32))

    faces = draw(PEOPLE, "face")
    quality = np.tile(np.float32([QUALITY_VALUES.get(name, 0) for name in QUALITIES]), (PER_PHOTO, 1))
    for day in count():
        guests = random.choice(PEOPLE, GUESTS, replace=False)
        looks = {cue: draw(GUESTS, cue) for cue in DIMENSIONS} | {"face": faces[guests]}
        for number in range(PHOTOS_PER_OCCASION):
            shown = random.choice(GUESTS, PER_PHOTO, replace=False)
            known = random.random(PER_PHOTO) > STRANGERS
            cues = {}
            for cue, alike in ALIKE.items():
                vectors = alike**0.5 * looks[cue][shown] * known[:, None] + (1 - alike) ** 0.5 * draw(
                    PER_PHOTO, cue
                )
                cues[cue] = np.rint(127 * vectors / np.abs(vectors).max(axis=1, keepdims=True)).astype(
                    np.int8
                )
            cues["face"][random.random(PER_PHOTO) > FACE_SHOWS] = 0
            corners = random.random((PER_PHOTO, 1, 2), dtype=np.float32).repeat(3, axis=1) / 2
            who = [
                f"person {guests[guest]}" if is_known else None
                for guest, is_known in zip(shown, known, strict=True)
            ]
            photo_id = f"{day:04}-{number:03}"
            yield (
                photo_id,
                Subject(
                    tuple(f"{photo_id}-{row}" for row in range(PER_PHOTO)),
                    Instances(np.concatenate([corners, corners + 0.4], axis=2), quality.copy(), cues),
                    tuple(Feedback(name if random.random() < tagged_share else None) for name in who),
                    day * 86_400.0 + number * 60,
                ),
                who,
            )


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    yield
    print(f"{what}: {time.process_time() - cpu_s:.2f} s of CPU, {time.perf_counter() - wall_s:.2f} s in all")


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def refit() -> None:
    random = np.random.default_rng(0)
    faces = random.integers(-127, 128, (TAGS, 1, DIMENSIONS["face"]), dtype=np.int8)
    one = next(photos(0))[1].instances.take([0])
    subjects = {
        str(number): Subject(
            (str(number),),
            Instances(one.xyxy, one.quality, {"face": face}),
            (Feedback(str(number % PEOPLE)),),
        )
        for number, face in enumerate(faces)
    }
    with one_thread(), timed(f"Refit, {PEOPLE} people and {TAGS} tags, with indexing"):
        fit_classifier(whole_gallery(subjects, DIMENSIONS, committed()))


def large_library() -> None:
    start_mb = peak_mb()
    stream = photos(TAGS / INSTANCES / (1 - STRANGERS))
    library = list(islice(stream, -(-INSTANCES // PER_PHOTO)))
    recogniser = Recogniser(DIMENSIONS)
    with timed(f"Restore, {len(library) * PER_PHOTO} instances"):
        recogniser.restore({photo_id: subject for photo_id, subject, _ in library}, {})
    print(f"Memory before any answer, with all cues: {peak_mb() - start_mb:.0f} MB")
    with timed("Full settle"):
        update = recogniser.adopt(retrain(recogniser.snapshot()), "settle")
    print(f"Peak memory, with the settle in the same process: {peak_mb() - start_mb:.0f} MB")
    print(f"The recogniser's own estimate, beyond the cues: {recogniser.nbytes / 1e6:.0f} MB")
    named = [
        answer.person_id == name
        for photo_id, _, who in library
        for answer, name in zip(update.answers.get(photo_id, ()), who, strict=False)
        if answer.person_id
    ]
    print(f"Suggested: {len(named)}, of which wrong: {named.count(False)}")

    new = [(photo_id, untagged(subject)) for photo_id, subject, _ in islice(stream, 300)]
    report("A new photo", [cpu_ms(recogniser, photo_id, subject) for photo_id, subject in new])


def small_libraries() -> None:
    album = [(photo_id, subject) for photo_id, subject, _ in islice(photos(0), 10)]
    undated = [
        (photo_id, Subject(each.instance_ids, each.instances, each.feedback)) for photo_id, each in album
    ]
    for kind, uploads in (("undated", undated), ("of one occasion", album)):
        users = [Recogniser(DIMENSIONS) for _ in range(100)]
        report(
            f"A new photo among up to 10 {kind}",
            [cpu_ms(user, *upload) for upload in uploads for user in users],
        )


def untagged(subject: Subject) -> Subject:
    return Subject(subject.instance_ids, subject.instances, (Feedback(),) * PER_PHOTO, subject.taken_at_s)


def cpu_ms(recogniser: Recogniser, photo_id: str, subject: Subject) -> float:
    start_s = time.process_time()
    recogniser.update({photo_id: subject}, photo_id)
    return 1000 * (time.process_time() - start_s)


def report(what: str, times_ms: list[float]) -> None:
    median, high = np.percentile(times_ms, [50, 99])
    print(f"{what}: median {median:.2f} ms of CPU, 99th percentile {high:.2f} ms")


if __name__ == "__main__":
    refit()
    small_libraries()
    large_library()
