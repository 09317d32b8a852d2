"""What each event does to a user's rows."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from personrec.columns import without
from personrec.contract import events
from personrec.contract.events import Event
from personrec.errors import InputError
from personrec.library.clocks import MAX_SKEW_US, believed_time, removal_reach, time_of
from personrec.library.facts import add_fact, photos_naming, with_fact
from personrec.library.forgetting import delete_person, delete_photo, erase_user
from personrec.library.people import Aliases, merges_of, set_merges
from personrec.library.state import BEFORE_ALL, NO_TIME_US, Fact, Merge, Seen, Stamp, State, Upload, digest
from personrec.photos.photo import capture_time
from personrec.vision.instances import UserBox

MAX_WAITING_FACTS = 10_000
RECENT_EVENTS = 1_000
"""Digests that may expire are dropped once every so many events, but for this many of the latest."""
_LATE = 2**48
Dropped = Literal["no_consent", "before_erasure", "before_deletion"]
"""Why an event was left out on purpose."""
_ORDERED_BY_TIME = events.PhotoUploaded | events.PhotoMoved | events.NameJudged | events.InstanceJudged


def photo_of(event: Event) -> str | None:
    return event.data.photo_id if isinstance(event.data, events.OfPhoto) else None


def key_of(event: Event) -> str:
    """The same for a redelivery."""
    return digest(event.source, event.id, time_of(event), event.type, photo_of(event))


def apply_event(state: State, event: Event, consent_assumed: bool, now_us: int) -> set[str] | Dropped:
    """Change the rows, and return the photos touched: none for a redelivery."""
    user, time_us, key = state.user, time_of(event), key_of(event)
    if key in state.events:
        return set()
    latest_us = NO_TIME_US if user.latest_us is None else user.latest_us
    believed_us = believed_time(event, now_us, latest_us)
    may_expire = NO_TIME_US < time_us == believed_us and isinstance(event, _ORDERED_BY_TIME)
    # It may be a redelivery whose digest has expired, so it yields to whatever bears the same time.
    is_late = may_expire and time_us <= user.expired_through_us
    stamp = Stamp(believed_us, user.arrivals + 1 - _LATE * is_late)
    reach = removal_reach(event, stamp, now_us, latest_us)
    if isinstance(event, events.UserChose):
        # Consent counts even from before an erasure, but the digests of such events are gone.
        if stamp < user.erasure_watermark and (
            event.type == "user.erased" or stamp.time_us <= user.consent_stamp.time_us
        ):
            return set()
        touched = _choose(state, event, stamp, reach)
    elif dropped := _reason_to_drop(state, event, stamp, consent_assumed):
        if user.consent is False and (stamp.time_us != time_us or time_us == user.consent_stamp.time_us):
            state.events[key] = Seen(time_us)  # Its time alone would not keep it out after an opt-in.
        return dropped
    else:
        touched = _effect(state, event, stamp, reach, key)
    state.events[key] = Seen(time_us, may_expire)
    state.user = replace(state.user, arrivals=user.arrivals + 1, latest_us=max(latest_us, believed_us))
    if state.user.arrivals % RECENT_EVENTS == 0:
        _expire_digests(state)
    return touched


def _expire_digests(state: State) -> None:
    times_us = np.sort(state.events.arrow().filter(pc.field("may_expire"))["time_us"])
    if len(times_us) > RECENT_EVENTS and len(old := times_us[times_us < times_us[-RECENT_EVENTS]]):
        for key in state.events.keys_where(pc.field("may_expire") & (pc.field("time_us") <= old[-1])):
            del state.events[key]
        state.user = replace(state.user, expired_through_us=max(int(old[-1]), state.user.expired_through_us))


def _reason_to_drop(state: State, event: Event, stamp: Stamp, consent_assumed: bool) -> Dropped | None:
    user, photo_id = state.user, photo_of(event)
    if stamp < user.erasure_watermark:
        return "before_erasure"
    consents = consent_assumed if user.consent is None else user.consent
    if not (consents or isinstance(event, events.PhotoDeleted | events.PersonDeleted)):
        return "no_consent"
    if photo_id and stamp < state.deletions.get(digest("photo", photo_id), BEFORE_ALL):
        return "before_deletion"
    return None


def _effect(state: State, event: Event, stamp: Stamp, reach: Stamp, key: str) -> set[str]:
    match event:
        case events.PhotoUploaded():
            return _upload(state, event.data, stamp, key)
        case events.PhotoDeleted():
            return delete_photo(state, event.data.photo_id, stamp, reach)
        case events.GroupNamed():
            return _name_group(state, event.data, stamp, key)
        case events.PersonMerged():
            return _merge(state, event.data.person_id, Merge(key, stamp, event.data.into))
        case events.PersonDeleted():
            return delete_person(state, event.data.person_id, stamp, reach)
        case events.PhotoMoved() | events.NameJudged() | events.InstanceJudged():
            return _note(state, event, stamp, key)
    raise ValueError(f"{event.type} must be resolved before it is applied.")


def _upload(state: State, data: events.UploadData, stamp: Stamp, key: str) -> set[str]:
    taken_at_s, utc_offset_s = capture_time(data.taken_at)
    upload = Upload(stamp, key, data.uri, data.version, taken_at_s, data.album_id, utc_offset_s=utc_offset_s)
    if (known := state.uploads.get(data.photo_id)) is None:
        state.uploads[data.photo_id] = upload
    elif stamp < known.stamp:
        return set()
    else:
        same = data.version == known.version
        state.uploads[data.photo_id] = replace(
            upload,
            upload_id=known.upload_id if same else key,
            replaced=known.replaced if same else stamp,
            taken_at_s=known.taken_at_s if taken_at_s is None else taken_at_s,
            utc_offset_s=known.utc_offset_s if taken_at_s is None else utc_offset_s,
            album_id=data.album_id or known.album_id,
        )
    return {data.photo_id}


def _note(state: State, event: events.PhotoFeedback, stamp: Stamp, key: str) -> set[str]:
    data, fact = event.data, Fact(stamp, event.type, id=key)
    if data.photo_id not in state.uploads:
        _take_room_to_wait(state)
    if isinstance(data, events.MoveData):
        fact = replace(fact, until_upload=bool(data.until_upload))
    if isinstance(data, events.Target):
        _check_instance(state, data)
        user_box = UserBox(data.box, data.part) if data.box and data.part else None
        fact = replace(fact, instance_id=data.instance_id, user_box=user_box)
    if isinstance(data, events.NamedTarget):
        fact = replace(fact, person_id=data.person_id)
    add_fact(state, data.photo_id, fact)
    return {data.photo_id}


def _check_instance(state: State, target: events.Target) -> None:
    """Until its photo has been read, any id may turn out right."""
    metadata = state.detections.metadata([target.photo_id]).get(target.photo_id)
    if metadata and not metadata.failure and target.instance_id not in (None, *metadata.all_ids):
        sentence = "The photo has no such instance_id; take one from its latest record, or give a box."
        raise InputError("unknown_instance", sentence)


def _take_room_to_wait(state: State) -> None:
    if state.room_to_wait <= 0:
        waiting = without(state.facts.arrow(), [*state.index, *state.uploads.changes])
        state.room_to_wait = MAX_WAITING_FACTS - len(pc.list_flatten(waiting["facts"]))
    if state.room_to_wait <= 0:
        sentence = f"{MAX_WAITING_FACTS} facts are already waiting for their photos; upload those first."
        raise InputError("too_much_feedback", sentence, retryable=True)
    state.room_to_wait -= 1


def _name_group(state: State, data: events.GroupData, stamp: Stamp, key: str) -> set[str]:
    if data.instance_ids is None:
        group_id, ended = data.group_id, state.groups.load()
        while group_id in ended:
            group_id = ended.pop(group_id)
        found = state.predictions.load(state.predictions.keys_holding("predictions", [group_id], "group_id"))
        members = [
            (photo_id, instance_id)
            for photo_id, row in state.index.load(found).items()
            for instance_id, prediction in zip(row.instance_ids, found[photo_id].predictions, strict=True)
            if prediction.group_id == group_id
        ]
    else:
        listed = set(data.instance_ids)
        shown, dormant = (state.index.keys_holding(ids, listed) for ids in ("instance_ids", "dormant_ids"))
        members = [
            (photo_id, instance_id)
            for photo_id, row in state.index.load(shown | dormant).items()
            for instance_id in sorted(listed.intersection(row.instance_ids + row.dormant_ids))
        ]
    if not members:
        raise InputError("unknown_group", "The group has no members, and no listed instance is known.")
    # One photo at its limit refuses the whole event, so nothing is stored until all have passed.
    facts = {photo_id: state.facts.get(photo_id, ()) for photo_id, _ in members}
    for photo_id, instance_id in members:
        tag = Fact(stamp, "person.tagged", instance_id, person_id=data.person_id, id=key)
        facts[photo_id] = with_fact(state, facts[photo_id], tag)
    state.facts.update(facts)
    return set(facts)


def _merge(state: State, person_id: str, merge: Merge) -> set[str]:
    set_merges(state, person_id, [*merges_of(state, person_id), merge])
    touched = photos_naming(state, Aliases(state).of(merge.into))
    # A merge that arrives after a later deletion of one of its names brings the other into that deletion.
    for name in (person_id, merge.into):
        if (deleted := state.deletions.get(digest("person", name), BEFORE_ALL)) > merge.stamp:
            delete_person(state, name, deleted, deleted)
    return touched


def _choose(state: State, event: events.UserChose, stamp: Stamp, reach: Stamp) -> set[str]:
    user = state.user
    if event.type == "user.opted_in":
        if stamp > user.consent_stamp:
            erasure_watermark = (
                max(stamp, user.erasure_watermark) if user.consent is False else user.erasure_watermark
            )
            state.user = replace(user, consent=True, consent_stamp=stamp, erasure_watermark=erasure_watermark)
        return set()
    if event.type == "user.opted_out" and reach > user.consent_stamp:
        user = replace(user, consent=False, consent_stamp=stamp)
        # Nothing may have happened since, so what seems to have came from a fast clock, or overtook this.
        reach = Stamp(stamp.time_us + MAX_SKEW_US, stamp.arrival)
    state.user = replace(user, pending_receipts=(*user.pending_receipts, event.id))
    return erase_user(state, stamp, reach)
