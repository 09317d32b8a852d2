"""One user's library during one change. Events and extractions go in; requests and records come out."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from personrec.contract import events
from personrec.contract.events import Event
from personrec.contract.records import PhotoPeople, Record
from personrec.errors import Failure, InputError
from personrec.library import identities
from personrec.library.clocks import bound_stamps
from personrec.library.effects import Dropped, apply_event, photo_of
from personrec.library.extraction import WORKER_CRASH, Extraction, Request, Result
from personrec.library.facts import add_fact, bind, is_loose, set_facts
from personrec.library.forgetting import note_owner
from personrec.library.policy import Policy
from personrec.library.predicting import Predictor
from personrec.library.records import changed_since, records
from personrec.library.state import BEFORE_ALL, Fact, State, digest
from personrec.recognition.gallery import Gallery
from personrec.vision.geometry import pick
from personrec.vision.instances import UserBox

# A library is retrained for growth only once it has grown by a share, so the cost per photo is bounded.
_RETRAIN_GROWTH = 0.05


class Library:
    def __init__(self, user_id: str, state: State, policy: Policy, gallery: Gallery | None = None) -> None:
        self.user_id, self.state, self._policy = user_id, state, policy
        self.predictor = Predictor(state, policy, gallery)
        self._touched: set[str] = set()
        self._with_feedback: set[str] = set()
        self._tagged: set[str] = set()
        self._unchecked: dict[str, bool] = {}
        """Photos that may need reading, to whether a failure is retried."""

    def depends_on_extraction(self, event: Event) -> bool:
        """Whether earlier events' photos must be read first, so that batching changes nothing."""
        if isinstance(event, events.PhotoUploaded):
            photo_id = event.data.photo_id
            replaces = photo_id in self._unchecked and photo_id in self.state.uploads
            return (
                replaces
                and self.state.uploads[photo_id].version != event.data.version
                and photo_id in self.state.facts
            )
        if isinstance(event, events.PhotoDeleted | events.PersonDeleted) or events.erases(event):
            # Pending boxes first make or pick their instances, as they would in a batch of their own.
            return any(photo_id in self.state.facts for photo_id in self._unchecked)
        if isinstance(event.data, events.Target) and event.data.instance_id:
            return self._unchecked.get(event.data.photo_id, False)
        return isinstance(event, events.GroupNamed)

    def review_in(self, event: Event) -> Literal["accepted", "rejected"] | None:
        """What an event that is yet to be applied makes of a standing suggestion."""
        if not isinstance(event, events.NameJudged) or event.data.photo_id not in self.state.labels:
            return None
        data, found = event.data, self.state.detections[event.data.photo_id]
        if data.instance_id in found.metadata.instance_ids:
            row: int | None = found.metadata.instance_ids.index(data.instance_id)
        else:
            row = pick(found.present, UserBox(data.box, data.part)) if data.box and data.part else None
        suggested = None if row is None else self.state.predictions[data.photo_id].predictions[row].person_id
        if event.type == "person.tagged":
            return None if suggested is None else "accepted" if suggested == data.person_id else "rejected"
        return "rejected" if suggested == data.person_id else None

    def apply(self, event: Event) -> Dropped | None:
        """Raises InputError if the event cannot be used."""
        state, now_us = self.state, self._policy.clock_ns() // 1000
        if state.user.arrivals and state.user.latest_us is None:
            self._with_feedback |= bound_stamps(state, now_us)
        if isinstance(event, events.GroupNamed):
            self.recognise()
        touched = apply_event(state, event, self._policy.consent_assumed, now_us)
        if not isinstance(touched, set):
            return touched
        if events.erases(event):
            self.predictor.gallery = None
        is_upload = isinstance(event, events.PhotoUploaded)
        if photo_id := photo_of(event):
            # Also on redelivery: that is how a dead letter gets its second try.
            self._unchecked[photo_id] = self._unchecked.get(photo_id, False) or is_upload
        (self._touched if is_upload else self._with_feedback).update(touched)
        if event.type == "person.tagged":
            self._tagged |= touched
        return None

    def plan_extractions(self) -> list[Request]:
        """The photos to read for the events so far. Each is asked for once."""
        unchecked, tagged, self._unchecked, self._tagged = self._unchecked, self._tagged, {}, set()
        read, wanted = self.state.detections.metadata(unchecked), []
        for photo_id, upload in self.state.uploads.load(unchecked).items():
            if photo_id not in read or read[photo_id].upload_id != upload.upload_id:
                wanted.append(self.request(photo_id))
            elif read[photo_id].failure:
                if unchecked[photo_id]:
                    wanted.append(self.request(photo_id))
            else:
                self.bind_facts(photo_id)
                undescribed = self._undescribed(photo_id) if photo_id in tagged else set()
                if undescribed or self.has_loose_tags(photo_id):
                    wanted.append(self.request(photo_id, undescribed))
        return wanted

    def request(self, photo_id: str, instance_ids: Iterable[str] = ()) -> Request:
        """With a box for each of these instances, and with every tagged box of this version, so that the
        result does not depend on when the tags came."""
        upload, failure = self.state.uploads[photo_id], self.failure_of(photo_id)
        boxes = [
            tag.user_box for tag in self._tags(photo_id) if tag.user_box and tag.stamp >= upload.replaced
        ]
        if wanted := set(instance_ids):
            boxes += identities.places(self.state.detections[photo_id], wanted)
        crashed = failure is not None and failure.reason == WORKER_CRASH
        return Request(
            self.user_id, photo_id, upload.uri, upload.upload_id, tuple(dict.fromkeys(boxes)), crashed
        )

    def accept(self, request: Request, result: Result) -> None:
        state, photo_id = self.state, request.photo_id
        old = state.detections.with_cues(photo_id) if photo_id in state.detections else None
        if isinstance(result, Failure):
            failed = identities.unreadable(old, request, result)
            was_read = old and old.metadata.upload_id == request.upload_id and not old.metadata.failure
            if was_read or (old and old.metadata == failed.metadata):
                return
            state.detections[photo_id] = failed
        else:
            state.detections[photo_id] = identities.renewed(
                old, request, result, self.judged(photo_id), state.revision
            )
            if not state.user.cue_versions:
                state.user = replace(state.user, cue_versions=result.cue_versions)
            self._tag_regions(photo_id, result)
        state.staged.pop(photo_id, None)
        self.bind_facts(photo_id)
        self._touched.add(photo_id)

    def recognise(self) -> None:
        """Bring the predictions up to date with all that was applied and accepted."""
        state, with_feedback, touched = self.state, self._with_feedback, self._touched | self._with_feedback
        self._touched, self._with_feedback = set(), set()
        if touched:
            state.user = replace(state.user, user_id=self.user_id)
            self.predictor.update(touched, with_feedback)
        if state.changed:
            note_owner(state, self.user_id)

    def wants_retrain(self, thorough: bool) -> bool:
        """With `thorough`, any change at all makes one due."""
        user = self.state.user
        enough = 1 if thorough else user.photos * _RETRAIN_GROWTH
        return user.photos > 0 and (user.unsettled_feedback > 0 or user.unsettled_photos >= enough)

    @property
    def wants_purge(self) -> bool:
        return bool(self.state.user.purge_from or self.state.user.pending_receipts)

    def records(self, photo_ids: Sequence[str] | None = None) -> list[Record]:
        """Of these photos or of all, tombstones included."""
        return records(
            self.state, self.user_id, changed_since(self.state, -1) if photo_ids is None else photo_ids
        )

    def photos(self, photo_ids: Sequence[str] | None = None) -> list[PhotoPeople]:
        """The records of those that are shown."""
        return [record for record in self.records(photo_ids) if isinstance(record, PhotoPeople)]

    def failure_of(self, photo_id: str) -> Failure | None:
        row = self.state.detections.rows.get(photo_id)
        return row.metadata.failure if row else None

    def has_loose_tags(self, photo_id: str) -> bool:
        upload = self.state.uploads.get(photo_id)
        return upload is not None and any(is_loose(tag, upload) for tag in self._tags(photo_id))

    def judged(self, photo_id: str) -> set[str]:
        """The instances that have feedback."""
        return {fact.instance_id for fact in self.state.facts.get(photo_id, ()) if fact.instance_id}

    def bind_facts(self, photo_id: str) -> None:
        state = self.state
        if photo_id in state.facts:
            set_facts(
                state,
                photo_id,
                bind(state.facts[photo_id], state.uploads[photo_id], state.detections[photo_id]),
            )

    def _tags(self, photo_id: str) -> list[Fact]:
        return [fact for fact in self.state.facts.get(photo_id, ()) if fact.kind == "person.tagged"]

    def _undescribed(self, photo_id: str) -> set[str]:
        """Tagged people who would have had cues, had the tag been there when the photo was read."""
        tagged = {tag.instance_id for tag in self._tags(photo_id)}
        return {
            key for key in identities.featureless(self.state.detections.with_cues(photo_id)) if key in tagged
        }

    def _tag_regions(self, photo_id: str, extraction: Extraction) -> None:
        """Names in the file become the oldest of tags, so that anything the user says outranks them."""
        found = self.state.detections[photo_id]
        for region in extraction.regions:
            box = UserBox(region.xyxy, "face")
            if (row := pick(found.present, box)) is not None:
                instance_id = found.metadata.instance_ids[row]
                fact = Fact(
                    BEFORE_ALL,
                    "person.tagged",
                    instance_id,
                    box,
                    region.name,
                    id=digest(instance_id, box.xyxy),
                )
                with suppress(InputError):  # The photo is full of the user's own facts.
                    add_fact(self.state, photo_id, fact)
