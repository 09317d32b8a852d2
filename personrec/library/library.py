"""One user's photos, facts and answers. Events and extractions go in; requests and records come out."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from personrec.contract import events
from personrec.contract.events import Event
from personrec.contract.records import PhotoGone, PhotoPeople, Record
from personrec.errors import Failure, InputError, SetupError
from personrec.library import sightings, verdicts
from personrec.library.clocks import bound_stamps
from personrec.library.effects import Dropped, apply_event, photo_of
from personrec.library.extraction import WORKER_CRASH, Extraction, Request, Result
from personrec.library.facts import add_fact, bind, is_loose, set_facts
from personrec.library.naming import Naming
from personrec.library.state import BEFORE_ALL, Fact, State
from personrec.models.bundle import tuning_id_in
from personrec.models.tuning import Tuning
from personrec.recognition.answers import Answer
from personrec.recognition.recogniser import DEFAULT_TARGET_PRECISION, Retrained, retrain
from personrec.vision.geometry import pick
from personrec.vision.instances import UserBox

# A large library is retrained for growth only once it has grown by a share, so the cost per photo is bounded.
_SMALL_LIBRARY_PHOTOS = 1_000
_RETRAIN_GROWTH = 0.05
_PYTHON_BYTES_PER_EVENT = 300
_PYTHON_BYTES_PER_LIBRARY = 20_000


def _no_tuning(tuning_id: str) -> Tuning:
    raise SetupError(f"This library's cues need the tuning {tuning_id}; open it through its store.")


@dataclass(frozen=True, slots=True)
class Policy:
    consent_assumed: bool = True
    target_precision: float = DEFAULT_TARGET_PRECISION
    tuning: Callable[[str], Tuning] = _no_tuning
    """Finds a tuning by its id. A user's cue versions say which, if any, calibrates their names."""
    clock_ns: Callable[[], int] = time.time_ns


class Library:
    def __init__(self, user_id: str, state: State, policy: Policy) -> None:
        self.user_id = user_id
        self.state = state
        self._policy = policy
        self._touched: set[str] = set()
        self._with_feedback: set[str] = set()
        self._tagged: set[str] = set()
        # Photos that may need reading, to whether a failure is retried.
        self._unchecked: dict[str, bool] = {}
        self.naming = self._new_naming(self._known_answers())

    @property
    def nbytes(self) -> int:
        return (
            _PYTHON_BYTES_PER_LIBRARY + self.naming.nbytes + _PYTHON_BYTES_PER_EVENT * len(self.state.events)
        )

    def depends_on_pending(self, event: Event) -> bool:
        """Whether extraction and recognition must catch up first, so that batching changes nothing."""
        if isinstance(event, events.PhotoUploaded):
            photo_id = event.data.photo_id
            upload = self.state.uploads.get(photo_id)
            replaces = upload is not None and upload.version != event.data.version
            return replaces and photo_id in self._unchecked and photo_id in self.state.facts
        if isinstance(event, events.PhotoDeleted | events.PersonDeleted) or events.erases(event):
            # Pending boxes first make or pick their instances, as they would in a turn of their own.
            return any(photo_id in self.state.facts for photo_id in self._unchecked)
        if isinstance(event.data, events.Target) and event.data.instance_id:
            return self._unchecked.get(event.data.photo_id, False)
        return isinstance(event, events.GroupNamed)

    def review_in(self, event: Event) -> Literal["accepted", "rejected"] | None:
        """What an event that is yet to be applied makes of a standing suggestion."""
        if not isinstance(event, events.NameJudged) or event.data.photo_id not in self.naming.subjects:
            return None
        data, subject = event.data, self.naming.subjects[event.data.photo_id]
        if data.instance_id in subject.instance_ids:
            row: int | None = subject.instance_ids.index(data.instance_id)
        else:
            row = pick(subject.instances, UserBox(data.box, data.part)) if data.box and data.part else None
        suggested = None if row is None else self.state.answers[data.photo_id].answers[row].person_id
        if event.type == "person.tagged":
            return None if suggested is None else "accepted" if suggested == data.person_id else "rejected"
        return "rejected" if suggested == data.person_id else None

    def apply(self, event: Event) -> Dropped | None:
        """Raises InputError if the event cannot be used."""
        state, now_us = self.state, self._policy.clock_ns() // 1000
        if state.user.arrivals and state.user.latest_us is None:
            self._with_feedback |= bound_stamps(state, now_us)
        touched = apply_event(state, event, self._policy.consent_assumed, now_us)
        if not isinstance(touched, set):
            return touched
        is_upload = isinstance(event, events.PhotoUploaded)
        if photo_id := photo_of(event):
            # Also on redelivery: that is how a dead letter gets its second try.
            self._unchecked[photo_id] = self._unchecked.get(photo_id, False) or is_upload
        (self._touched if is_upload else self._with_feedback).update(touched)
        if event.type == "person.tagged":
            self._tagged |= touched
        return None

    def requests(self) -> list[Request]:
        """The photos to read for the events so far. Each is asked for once."""
        unchecked, tagged, self._unchecked, self._tagged = self._unchecked, self._tagged, {}, set()
        wanted = []
        for photo_id, retry in unchecked.items():
            upload, sighting = self.state.uploads.get(photo_id), self.state.cues.get(photo_id)
            if upload is None:
                continue
            if sighting is None or sighting.header.upload_id != upload.upload_id:
                wanted.append(self._request(photo_id))
            elif sighting.header.failure:
                wanted += [self._request(photo_id)] * retry
            else:
                self._bind(photo_id)
                undescribed = self._undescribed(photo_id) if photo_id in tagged else set()
                if undescribed or self.has_loose_tags(photo_id):
                    wanted.append(self._request(photo_id, sightings.places(sighting, undescribed)))
        return wanted

    def accept(self, request: Request, result: Result) -> None:
        state, photo_id = self.state, request.photo_id
        old = state.cues.get(photo_id)
        was_read = old is not None and old.header.upload_id == request.upload_id and not old.header.failure
        if isinstance(result, Failure):
            failed = sightings.unreadable(old, request, result)
            if was_read or (old and old.header == failed.header):
                return
            state.cues[photo_id] = failed
        else:
            state.cues[photo_id] = sightings.renewed(
                old, request, result, self._judged(photo_id), state.revision
            )
            state.user = replace(state.user, cue_versions=state.user.cue_versions or result.cue_versions)
            self._tag_regions(photo_id, result)
        state.staged.pop(photo_id, None)
        self._bind(photo_id)
        self._touched.add(photo_id)

    def recognise(self) -> None:
        """Bring the answers up to date with all that was applied and accepted."""
        state, with_feedback, touched = self.state, self._with_feedback, self._touched | self._with_feedback
        self._touched, self._with_feedback = set(), set()
        self._name_the_owner()
        if self.naming.cue_versions != state.user.cue_versions or (touched and not state.uploads):
            # A first extraction, or an erasure: no index or classifier from before may live on.
            self.naming = self._new_naming({})
            touched |= set(state.uploads)
        if touched and (changed := self.naming.update(touched)):
            state.user = replace(
                state.user,
                unsettled_photos=state.user.unsettled_photos + len(changed - with_feedback),
                unsettled_feedback=state.user.unsettled_feedback or not changed.isdisjoint(with_feedback),
            )

    def failure_of(self, photo_id: str) -> Failure | None:
        return self.state.cues[photo_id].header.failure if photo_id in self.state.cues else None

    def has_loose_tags(self, photo_id: str) -> bool:
        upload = self.state.uploads.get(photo_id)
        return upload is not None and any(is_loose(tag, upload) for tag in self._tags(photo_id))

    def records(self, after_revision: int) -> list[Record]:
        """The current record of each photo that has changed since."""
        answers = self.state.answers
        written = answers.written_from(after_revision + 1)
        return [
            self.record(key) for key in written if key in answers and answers[key].revision > after_revision
        ]

    def record(self, photo_id: str) -> Record:
        verdict = self.state.answers[photo_id]
        if verdict.shape is None:
            return PhotoGone(user_id=self.user_id, photo_id=photo_id, revision=verdict.revision)
        header = self.state.cues[photo_id].header
        return PhotoPeople(
            user_id=self.user_id,
            photo_id=photo_id,
            revision=verdict.revision,
            version=self.state.uploads[photo_id].version,
            width=header.width,
            height=header.height,
            failure=header.failure.reason if header.failure else None,
            people=verdicts.people(self.naming.subjects[photo_id], verdict.answers),
        )

    def wants_retrain(self, thorough: bool) -> bool:
        user, photos = self.state.user, len(self.state.uploads)
        enough = 1 if thorough or photos <= _SMALL_LIBRARY_PHOTOS else photos * _RETRAIN_GROWTH
        return photos > 0 and (user.unsettled_feedback or user.unsettled_photos >= enough)

    def adopt(self, retrained: Retrained, from_revision: int) -> bool:
        """Take a retraining's names, unless the labels that it learnt from no longer stand."""
        adopted = self.naming.adopt(retrained)
        if adopted and from_revision == self.state.revision:
            self.state.user = replace(self.state.user, unsettled_photos=0, unsettled_feedback=False)
        return adopted

    def purge(self, receipts_owed: tuple[str, ...] = ()) -> None:
        """Drop the ids that were kept for tombstones and other receipts. Only after those are out."""
        state = self.state
        for photo_id in [key for key in state.answers if key not in state.uploads]:
            del state.answers[photo_id]
        state.user = replace(state.user, purge_owed=False, receipts_owed=receipts_owed)
        self._name_the_owner()

    def stale(self, cue_versions: Mapping[str, str]) -> list[Request]:
        """The photos to read again before the user can switch to these cues."""
        return [
            self._request(photo_id, sightings.places(sighting, self._judged(photo_id)))
            for photo_id, sighting in self.state.cues.items()
            if not sighting.header.failure
            and sighting.header.cue_versions != cue_versions
            and not self._is_staged(photo_id, cue_versions)
        ]

    def stage(self, request: Request, extraction: Extraction) -> None:
        state, photo_id = self.state, request.photo_id
        if photo_id in state.cues and state.cues[photo_id].header.upload_id == request.upload_id:
            state.staged[photo_id] = sightings.renewed(
                state.cues[photo_id], request, extraction, (), state.revision
            )

    def switch(self, cue_versions: dict[str, str]) -> None:
        """Move to the staged cues and settle on them. Photos without any keep their instances and facts."""
        state = self.state
        ready = [photo_id for photo_id in state.staged if self._is_staged(photo_id, cue_versions)]
        if not state.cues or (not ready and state.user.cue_versions == cue_versions):
            return
        known = self._known_answers()
        for photo_id in ready:
            state.cues[photo_id] = sightings.with_judged(
                state.staged[photo_id], state.cues[photo_id], self._judged(photo_id)
            )
            self._bind(photo_id)
        for photo_id in list(state.staged):
            del state.staged[photo_id]
        state.user = replace(state.user, cue_versions=cue_versions, purge_owed=True)
        self.naming = self._new_naming(known)
        self.adopt(retrain(self.naming.snapshot()), state.revision)
        self.naming.restate(ready)

    def _new_naming(self, known: Mapping[str, Mapping[str, Answer]]) -> Naming:
        tuning_id = tuning_id_in(self.state.user.cue_versions)
        calibration = self._policy.tuning(tuning_id).calibration if tuning_id else None
        return Naming(self.state, self._policy.target_precision, calibration, known)

    def _is_staged(self, photo_id: str, cue_versions: Mapping[str, str]) -> bool:
        return (
            photo_id in self.state.staged and self.state.staged[photo_id].header.cue_versions == cue_versions
        )

    def _known_answers(self) -> dict[str, dict[str, Answer]]:
        return {
            photo_id: dict(zip(self.state.cues[photo_id].header.instance_ids, verdict.answers, strict=True))
            for photo_id, verdict in self.state.answers.items()
            if verdict.shape is not None
        }

    def _name_the_owner(self) -> None:
        state = self.state
        holds_data = state.uploads or state.facts or state.merges or state.answers or state.user.receipts_owed
        if (owner := self.user_id if holds_data else None) != state.user.user_id:
            state.user = replace(state.user, user_id=owner)

    def _judged(self, photo_id: str) -> set[str]:
        return {fact.instance_id for fact in self.state.facts.get(photo_id, ()) if fact.instance_id}

    def _tags(self, photo_id: str) -> list[Fact]:
        return [fact for fact in self.state.facts.get(photo_id, ()) if fact.kind == "person.tagged"]

    def _undescribed(self, photo_id: str) -> set[str]:
        """Tagged people who would have had cues, had the tag been there when the photo was read."""
        tagged = {tag.instance_id for tag in self._tags(photo_id)}
        return {key for key in sightings.featureless(self.state.cues[photo_id]) if key in tagged}

    def _request(self, photo_id: str, user_boxes: Iterable[UserBox] = ()) -> Request:
        """With every tagged box of this version, so that the result does not depend on when the tags came."""
        upload = self.state.uploads[photo_id]
        drawn = [
            tag.user_box for tag in self._tags(photo_id) if tag.user_box and tag.stamp >= upload.replaced
        ]
        failure, boxes = self.failure_of(photo_id), tuple(dict.fromkeys([*drawn, *user_boxes]))
        crashed = failure is not None and failure.reason == WORKER_CRASH
        return Request(self.user_id, photo_id, upload.uri, upload.upload_id, boxes, crashed)

    def _bind(self, photo_id: str) -> None:
        state = self.state
        if photo_id in state.facts:
            set_facts(
                state, photo_id, bind(state.facts[photo_id], state.uploads[photo_id], state.cues[photo_id])
            )

    def _tag_regions(self, photo_id: str, extraction: Extraction) -> None:
        """Names in the file become the oldest of tags, so that anything the user says outranks them."""
        sighting = self.state.cues[photo_id]
        for region in extraction.regions:
            user_box = UserBox(region.xyxy, "face")
            if (row := pick(sighting.present, user_box)) is not None:
                fact = Fact(
                    BEFORE_ALL, "person.tagged", sighting.header.instance_ids[row], user_box, region.name
                )
                with suppress(InputError):  # The photo is full of the user's own facts.
                    add_fact(self.state, photo_id, fact)
