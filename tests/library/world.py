"""A tagger on a real store, with made-up photos whose `uri` says who is in them.

"anna,ben" shows two faces, left to right. A leading "-" is somebody whom only a hint reveals, and a
leading "." somebody so small that only a hint gets them cues.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from personrec.contract.parsing import check_event
from personrec.contract.records import PhotoPeople
from personrec.errors import Failure
from personrec.library.extraction import Extraction
from personrec.library.library import Policy
from personrec.recognition.recogniser import retrain
from personrec.store.marks import Marks
from personrec.store.store import Store
from personrec.tagger import Tagger
from personrec.vision.geometry import pick
from personrec.vision.instances import Instances
from tests.recognition.album import Seen, instances_of

USER = "the-user"
ALL_CUES = dict.fromkeys(("face", "head", "upper", "body", "scene", "surroundings"), "1")
_ids = count()


def place(column):
    return [column / 4, 0.1, column / 4 + 0.2, 0.9]


class Camera:
    """Stands in for the extractors, and remembers what it was asked."""

    def __init__(self, cue_versions=ALL_CUES):
        self.cue_versions = cue_versions
        self.requests = []
        self.missing = set()

    def __call__(self, requests):
        self.requests += requests
        return [self._read(request) for request in requests]

    def _read(self, request):
        if request.uri in self.missing:
            return Failure("photo_missing", "The photo is missing.", True)
        parts = [instances_of([], "", tuple(self.cue_versions))]
        for column, name in enumerate(filter(None, request.uri.split(","))):
            one = instances_of(
                [Seen(name.lstrip("-."))], f"{request.photo_id} {name}", tuple(self.cue_versions)
            )
            one = replace(one, xyxy=np.array([[place(column)] * 3], dtype=np.float32))
            if name[0] not in "-." or any(pick(one, user_box) is not None for user_box in request.user_boxes):
                parts.append(one)
            elif name[0] == ".":
                parts.append(replace(one, cues={cue: 0 * vectors for cue, vectors in one.cues.items()}))
        return Extraction(Instances.join(parts), self.cue_versions, 400, 300)


def at(minute):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)


def event(event_type, minute=None, user_id=USER, **data):
    time = None if minute is None else at(minute)
    envelope = {"id": f"e{next(_ids)}", "source": "tests", "type": event_type, "time": time}
    return check_event({**envelope, "data": {"user_id": user_id, **data}})


def upload(photo_id, uri, minute=None, **data):
    return event("photo.uploaded", minute, photo_id=photo_id, uri=uri or ",", **data)


def say(event_type, photo_id, minute=None, column=0, **data):
    return event(event_type, minute, photo_id=photo_id, box=place(column), part="body", **data)


def tag(photo_id, person_id, minute=None, column=0, **data):
    return say("person.tagged", photo_id, minute, column, person_id=person_id, **data)


def store_on(blobs):
    store = Store("in memory")
    store.blobs, store.marks = blobs, Marks(blobs)
    return store


class World:
    """One writer, and a consumer's copy of its output."""

    def __init__(self, location, camera=None, blobs=None, **policy):
        self.store = store_on(blobs) if blobs else Store(str(location))
        self.store.check()
        self.camera = camera or Camera()
        self.policy = Policy(**policy)
        self.records = {}
        self.restart()

    def restart(self):
        self.tagger = Tagger(self.store, self.camera, self.policy)
        self.sent = None

    def keep(self, records):
        for record in records:
            if (
                record.photo_id not in self.records
                or self.records[record.photo_id].revision <= record.revision
            ):
                self.records[record.photo_id] = record

    def take(self, outcome):
        self.keep(outcome.records)
        self.sent = outcome.revision
        return outcome

    def send(self, *events):
        return self.take(self.tagger.apply(USER, events, self.sent))

    def settle(self):
        """Returns the receipts."""
        self.send()
        if retraining := self.tagger.begin_retraining(USER, thorough=True):
            self.take(self.tagger.adopt(USER, retraining, retrain(retraining.snapshot), self.sent))
        receipts = []
        assert self.tagger.tidy(USER, self.sent, thorough=True, send=receipts.extend)
        return receipts

    def state(self):
        return self.store.history(USER).load()

    def person(self, photo_id, column=0):
        return next(p for p in self.records[photo_id].people if abs(p.box[0] - place(column)[0]) < 0.01)

    def names(self):
        """For each photo, left to right: "Anna" is a tag, "Anna?" a suggestion, "x" ignored."""

        def word(person):
            marks = {"tagged": "", "suggested": "?", "unknown": "?", "ignored": "x"}
            return (person.person_id or "") + marks[person.status]

        return {
            photo_id: " ".join(map(word, sorted(record.people, key=lambda person: person.box)))
            for photo_id, record in self.records.items()
            if isinstance(record, PhotoPeople)
        }
