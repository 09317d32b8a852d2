"""What each event does to a user's rows."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from personrec.contract import events
from personrec.contract.events import Event
from personrec.errors import InputError
from personrec.library.facts import add_fact
from personrec.library.forgetting import delete_person, delete_photo, erase_user, photos_naming
from personrec.library.names import Names
from personrec.library.state import BEFORE_ALL, NO_TIME_US, Fact, Merge, Stamp, State, Upload, digest
from personrec.vision.instances import Hint

MAX_WAITING_FACTS = 10_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def photo_of(event: Event) -> str | None:
    return event.data.photo_id if isinstance(event.data, events.OfPhoto) else None


def time_of(event: Event) -> int:
    return (event.time - _EPOCH) // timedelta(microseconds=1) if event.time else NO_TIME_US


def apply_event(state: State, event: Event, consent_assumed: bool) -> set[str] | None:
    """Change the rows, and return the photos touched; None for a redelivered or ignored event."""
    time_us = time_of(event)
    stamp = (time_us, state.user.arrivals + 1)
    key = digest(event.source, event.id, time_us, event.type, photo_of(event))
    if key in state.events or stamp < state.user.floor:
        return None
    consents = consent_assumed if state.user.consent is None else state.user.consent
    if not consents and isinstance(event, events.PhotoUploaded | events.PhotoFeedback | events.GroupNamed):
        if state.user.consent is False and time_us == state.user.consent_stamp[0]:
            state.events[key] = time_us  # Its time alone would not keep it out after an opt-in.
        return None
    if not consents and isinstance(event, events.PersonMerged):
        return None
    touched = _effect(state, event, stamp, key)
    state.events[key] = time_us
    state.user = replace(state.user, arrivals=stamp[1])
    return touched


def _effect(state: State, event: Event, stamp: Stamp, key: str) -> set[str]:
    photo_id = photo_of(event)
    if photo_id and stamp < state.deletions.get(digest("photo", photo_id), BEFORE_ALL):
        return set()
    match event:
        case events.PhotoUploaded():
            return _upload(state, event.data, stamp, key)
        case events.PhotoDeleted():
            return delete_photo(state, event.data.photo_id, stamp)
        case events.GroupNamed():
            return _name_group(state, event.data, stamp)
        case events.PersonMerged():
            return _merge(state, Merge(stamp, event.data.person_id, event.data.into), key)
        case events.PersonDeleted():
            return delete_person(state, event.data.person_id, stamp)
        case events.UserChose():
            return _choose(state, event, stamp)
        case _:
            return _note(state, event, stamp)


def _upload(state: State, data: events.UploadData, stamp: Stamp, key: str) -> set[str]:
    taken_at_s = data.taken_at.timestamp() if data.taken_at else None
    upload = Upload(stamp, key, data.uri, data.version, taken_at_s, data.album_id)
    if (known := state.uploads.get(data.photo_id)) is None:
        state.uploads[data.photo_id] = upload
    elif stamp < known.stamp:
        return set()
    else:
        same = data.version == known.version
        state.uploads[data.photo_id] = replace(
            upload,
            origin=known.origin if same else key,
            replaced=known.replaced if same else stamp,
            taken_at_s=known.taken_at_s if taken_at_s is None else taken_at_s,
            album_id=data.album_id or known.album_id,
        )
    return {data.photo_id}


def _note(state: State, event: events.PhotoFeedback, stamp: Stamp) -> set[str]:
    data, fact = event.data, Fact(stamp, event.type)
    if data.photo_id not in state.uploads:
        _take_room_to_wait(state)
    if isinstance(data, events.Target):
        hint = Hint(data.box, data.part) if data.box and data.part else None
        fact = replace(fact, instance_id=data.instance_id, hint=hint)
    if isinstance(data, events.NamedTarget):
        fact = replace(fact, person_id=data.person_id)
    add_fact(state, data.photo_id, fact)
    return {data.photo_id}


def _take_room_to_wait(state: State) -> None:
    if state.room_to_wait <= 0:
        waiting = sum(len(facts) for key, facts in state.facts.items() if key not in state.uploads)
        state.room_to_wait = MAX_WAITING_FACTS - waiting
    if state.room_to_wait <= 0:
        sentence = f"{MAX_WAITING_FACTS} facts are already waiting for their photos; upload those first."
        raise InputError("too_much_feedback", sentence, retryable=True)
    state.room_to_wait -= 1


def _name_group(state: State, data: events.GroupData, stamp: Stamp) -> set[str]:
    group_id = data.group_id
    for _ in state.groups:
        if group_id not in state.groups:
            break
        group_id = state.groups[group_id]
    if data.instance_ids is None:
        members = [
            (photo_id, instance_id)
            for photo_id, verdict in state.answers.items()
            if verdict.answers
            for instance_id, answer in zip(
                state.cues[photo_id].header.instance_ids, verdict.answers, strict=True
            )
            if answer.group_id == group_id
        ]
    else:
        listed = set(data.instance_ids)
        members = [
            (photo_id, instance_id)
            for photo_id, sighting in state.cues.items()
            for instance_id in listed.intersection(sighting.header.instance_ids + sighting.header.dormant_ids)
        ]
    if not members:
        raise InputError("unknown_group", "The group has no members, and no listed instance is known.")
    for photo_id, instance_id in members:
        add_fact(state, photo_id, Fact(stamp, "person.tagged", instance_id, person_id=data.person_id))
    return {photo_id for photo_id, _ in members}


def _merge(state: State, merge: Merge, key: str) -> set[str]:
    state.merges[key] = merge
    aliases = Names(state.merges.values()).aliases(merge.into)
    touched = photos_naming(state, aliases)
    # A merge that arrives after a later deletion of one of its names brings the other into that deletion.
    for name in (merge.person_id, merge.into):
        if (deleted := state.deletions.get(digest("person", name), BEFORE_ALL)) > merge.stamp:
            delete_person(state, name, deleted)
    return touched


def _choose(state: State, event: events.UserChose, stamp: Stamp) -> set[str]:
    user = state.user
    if event.type != "user.erased" and stamp > user.consent_stamp:
        floor = max(stamp, user.floor) if user.consent is False else user.floor
        state.user = replace(user, consent=event.type == "user.opted_in", consent_stamp=stamp, floor=floor)
    if not events.erases(event):
        return set()
    state.user = replace(state.user, receipts_owed=(*user.receipts_owed, event.id))
    return erase_user(state, stamp)
