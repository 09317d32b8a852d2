"""A writer on a real store, with made-up photos whose `uri` says who is in them.

"anna,ben" shows two faces, left to right. A leading "-" is somebody whom only a user box reveals, and a
leading "." somebody so small that only a user box gets them cues.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from personrec.contract.parsing import check_event
from personrec.contract.records import PhotoPeople
from personrec.errors import Failure
from personrec.library import predicting
from personrec.library.extraction import Extraction
from personrec.library.policy import Policy
from personrec.library.records import changed_since
from personrec.library.state import State
from personrec.store import compaction
from personrec.store.layout import FAMILIES
from personrec.store.store import Store
from personrec.users import jobs
from personrec.users.applying import Applier
from personrec.users.upgrade import upgrade
from personrec.users.writer import Writer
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


def state_of(store, user_id=USER):
    return State(store.log(user_id).latest())


def all_entries(store):
    return [entry for queue in store.outbox.queues() for entry in store.outbox.entries(queue)]


def cut_small(monkeypatch):
    """A few photos are treated as a large library: they lie in segments, and are settled later."""
    monkeypatch.setattr(predicting, "SETTLED_AT_ONCE", -1)
    monkeypatch.setattr(compaction, "MAX_RECENT_BYTES", 1_000)
    for name, family in FAMILIES.items():
        if name != "catalogue":
            monkeypatch.setitem(
                FAMILIES, name, family._replace(segment_bytes=4_000 if name == "cues" else 700)
            )


class World:
    """One writer, and a consumer's copy of its output."""

    def __init__(self, location, camera=None, blobs=None, **policy):
        self.store = Store(str(location), blobs)
        self.store.check()
        self.camera = camera or Camera()
        self.policy = Policy(**policy)
        self.records = {}
        self.restart()

    def restart(self):
        self.writer = Writer(self.store, self.policy)
        self.applier = Applier(self.writer, self.camera)
        self.sent = 0

    def keep(self, records):
        for record in records:
            if (
                record.photo_id not in self.records
                or self.records[record.photo_id].revision <= record.revision
            ):
                self.records[record.photo_id] = record

    def publish(self, _=None):
        """Take every record that has changed, whoever changed it."""
        self.sent, records = self.writer.query(
            USER, lambda each: (each.state.revision, each.records(changed_since(each.state, self.sent)))
        )
        self.keep(records)
        return self.sent

    def send(self, *events):
        outcome = self.applier.apply(USER, events)
        self.keep(outcome.records)
        if outcome.readable and outcome.after != self.sent:
            self.publish()
        self.sent = max(self.sent, outcome.revision)
        return outcome

    def settle(self):
        """Returns the receipts."""
        jobs.retrain(self.writer, USER, thorough=True)
        receipts = []
        assert jobs.finish(self.writer, USER, True, self.publish, receipts.extend)
        return receipts

    def upgrade(self, on_result=lambda *_: None, cue_versions=ALL_CUES):
        return upgrade(self.writer, self.camera, USER, cue_versions, on_result)

    def wants_retrain(self):
        return jobs.status(self.writer, USER, thorough=True).wants_retrain

    def state(self):
        return state_of(self.store)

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
