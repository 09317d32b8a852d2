"""A large library of made-up cues: a party a day, three people a photo, and one person in 16 tagged."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np

from personrec.arrays import to_int8, unit
from personrec.contract.parsing import new_event
from personrec.library.extraction import Extraction
from personrec.models.bundle import Bundle
from personrec.vision.instances import QUALITIES, Instances
from tests.recognition.album import DIMENSIONS

PEOPLE, PER_PHOTO, GUESTS, PHOTOS_PER_OCCASION = 581, 3, 15, 100
FACE_SHOWS, STRANGERS, TAGGED = 0.7, 0.2, 0.08
ALIKE = {"face": 0.65, "head": 0.5, "upper": 0.7, "body": 0.65, "scene": 0.0, "surroundings": 0.0}
CLEAR = {"face_score": 0.9, "face_px": 100, "face_yaw": 0.2, "face_sharpness": 0.8, "face_norm": 12}
VERSIONS = Bundle("all").cue_versions


def _draw(random, rows, cue):
    return unit(random.standard_normal((rows, DIMENSIONS[cue]), dtype=np.float32))


_FACES = _draw(np.random.default_rng(0), PEOPLE, "face")


@lru_cache(maxsize=4)
def occasion(day):
    """The instances of all its photos, who each is (None for a stranger), and whether they are tagged."""
    random, count = np.random.default_rng([1, day]), PHOTOS_PER_OCCASION * PER_PHOTO
    guests = random.choice(PEOPLE, GUESTS, replace=False)
    shown = random.random((PHOTOS_PER_OCCASION, GUESTS)).argsort(axis=1)[:, :PER_PHOTO].ravel()
    known = random.random(count) > STRANGERS
    looks = {cue: _draw(random, GUESTS, cue) for cue in DIMENSIONS} | {"face": _FACES[guests]}
    cues = {
        cue: to_int8(
            alike**0.5 * looks[cue][shown] * known[:, None] + (1 - alike) ** 0.5 * _draw(random, count, cue)
        )
        for cue, alike in ALIKE.items()
    }
    cues["face"][random.random(count) > FACE_SHOWS] = 0
    left = (np.arange(count) % PER_PHOTO + random.random(count) / 4) / PER_PHOTO
    corners = np.stack([left, random.random(count) / 2], axis=1)
    xyxy = np.concatenate([corners, corners + 0.24], axis=1).astype(np.float32)[:, None].repeat(3, axis=1)
    quality = np.float32(
        [CLEAR.get(name, 0) for name in QUALITIES] * random.uniform(0.9, 1.1, (count, len(QUALITIES)))
    )
    who = [
        f"person {guests[guest]}" if is_known else None for guest, is_known in zip(shown, known, strict=True)
    ]
    return Instances(xyxy, quality, cues), who, known & (random.random(count) < TAGGED)


def _place(number):
    day, photo = divmod(number, PHOTOS_PER_OCCASION)
    return day, range(photo * PER_PHOTO, (photo + 1) * PER_PHOTO)


def who_is_in(number):
    day, rows = _place(number)
    return [occasion(day)[1][row] for row in rows]


def read(requests):
    places = (_place(int(request.uri)) for request in requests)
    return [Extraction(occasion(day)[0].take(rows), VERSIONS, 4032, 3024) for day, rows in places]


def photo_id(number):
    return f"IMG_{number:07}.jpg"


def upload(user_id, number):
    day, photo = divmod(number, PHOTOS_PER_OCCASION)
    taken_at = datetime(2010, 1, 1, tzinfo=UTC) + timedelta(days=day, minutes=photo)
    return new_event(
        "photo.uploaded", user_id=user_id, photo_id=photo_id(number), uri=str(number), taken_at=taken_at
    )


def tag(user_id, number, position):
    day, rows = _place(number)
    instances, who, _ = occasion(day)
    box = instances.boxes("body")[rows[position]].tolist()
    name = who[rows[position]] or "a stranger"
    return new_event(
        "person.tagged", user_id=user_id, photo_id=photo_id(number), box=box, part="body", person_id=name
    )


def fill(applier, user_id, photos, batch=2_000):
    for start in range(0, photos, batch):
        events = []
        for number in range(start, min(start + batch, photos)):
            day, rows = _place(number)
            tagged = np.flatnonzero(occasion(day)[2][rows])
            events += [upload(user_id, number), *(tag(user_id, number, position) for position in tagged)]
        assert not applier.apply(user_id, events).failures


class Counted:
    """Counts a store's requests, and the bytes written."""

    def __init__(self, blobs):
        self._blobs, self.calls, self.written = blobs, [], {}

    def __getattr__(self, name):
        def call(path, *content):
            if path:
                self.calls.append((name, path))
            if content:
                self.written[path] = len(content[0])
            return getattr(self._blobs, name)(path, *content)

        return call
