"""Deleting photos, people and users.

Each removes what is here up to its `reach`, and keeps out what is yet to come up to its `stamp`.
It returns the photos that it touched.
"""

from collections.abc import Collection
from dataclasses import replace

import pyarrow.compute as pc

from personrec.library.facts import photos_naming, set_facts, without_name
from personrec.library.people import Aliases, merges_of, set_merges
from personrec.library.state import BEFORE_ALL, Fact, PredictionRow, Stamp, State, User, digest

_MARKER = (
    "consent",
    "consent_stamp",
    "erasure_watermark",
    "arrivals",
    "latest_us",
    "expired_through_us",
    "purge_from",
    "purged_at",
    "retrainings",
)
"""The fields of a user that outlast their data."""


def delete_photo(state: State, photo_id: str, stamp: Stamp, reach: Stamp) -> set[str]:
    _leave_marker(state, "photo", photo_id, stamp)
    _drop_photo(state, photo_id, reach)
    return {photo_id}


def delete_person(state: State, person_id: str, stamp: Stamp, reach: Stamp) -> set[str]:
    aliases = Aliases(state, before=reach).of(person_id)
    for alias in aliases:
        _leave_marker(state, "person", alias, stamp)
        _drop_merges(state, alias, reach)

    def scrubbed(fact: Fact) -> list[Fact]:
        return without_name(fact) if fact.person_id in aliases and fact.stamp < reach else [fact]

    touched = state.facts.load(photos_naming(state, aliases))
    for photo_id, facts in touched.items():
        set_facts(state, photo_id, [left for fact in facts for left in scrubbed(fact)])
    return set(touched)


def erase_user(state: State, stamp: Stamp, reach: Stamp) -> set[str]:
    """Unless some event is newer than the erasure, no file of photos or cues is read."""
    has_newer = state.user.latest_us is not None and state.user.latest_us > reach.time_us
    touched = {*state.facts.load(), *state.uploads.load()} if has_newer else set()
    state.staged.metadata(state.detections.metadata(touched))
    for photo_id in touched:
        _drop_photo(state, photo_id, reach)
    if not has_newer:
        state.facts.clear()
    if not (has_newer and state.uploads):
        for photo_id in {*state.predictions, *state.uploads.changes}:
            state.predictions[photo_id] = PredictionRow(state.revision + 1)
        for table in (state.uploads, state.detections, state.staged, state.index, state.labels, *state.links):
            table.clear()
        state.groups.clear()
        state.user = replace(state.user, photos=0, cue_versions={}, unsettled_photos=0, unsettled_feedback=0)
    for person_id in state.people.load():
        _drop_merges(state, person_id, reach)
    for key in [key for key, deleted in state.deletions.load().items() if deleted < stamp]:
        del state.deletions[key]
    # Events dated at the erasure or later are still needed to tell their redelivery from new ones.
    for key in state.events.keys_where(pc.field("time_us") < stamp.time_us):
        del state.events[key]
    state.user = replace(state.user, erasure_watermark=max(stamp, state.user.erasure_watermark))
    request_purge(state)
    return touched


def request_purge(state: State) -> None:
    state.user = replace(state.user, purge_from=state.user.purge_from or state.revision + 1)


def purge(state: State, sent: int, receipts: Collection[str]) -> None:
    """Drop what was kept for the tombstones up to revision `sent`, and for these receipts."""
    tombstones = state.predictions.load(state.predictions.keys_where(pc.field("checksum").is_null()))
    unsent = False
    for photo_id in tombstones.keys() - (state.index if tombstones else ()):
        if tombstones[photo_id].revision <= sent:
            del state.predictions[photo_id]
        else:
            unsent = True
    for links in filter(None, state.links):
        made_from = pc.list_flatten(links.arrow()["photos"])
        gone = made_from.filter(pc.invert(pc.is_in(made_from, state.index.arrow()["checksum"])))
        for key in links.keys_holding("photos", gone.to_pylist()):
            del links[key]
    pending = tuple(each for each in state.user.pending_receipts if each not in receipts)
    state.user = replace(
        state.user,
        purge_from=sent + 1 if unsent else None,
        purged_at=state.revision + 1,
        pending_receipts=pending,
    )


def note_owner(state: State, user_id: str) -> None:
    """The user's id stays only while there is anything else of theirs."""
    user = state.user
    if user.photos or user.pending_receipts or state.facts or state.people or state.predictions:
        state.user = replace(user, user_id=user_id)
    else:
        if user.user_id:  # The marker is written afresh, so that it is one file.
            for table in state.tables.values():
                rows = table.load()
                table.clear()
                table.update(rows)
        state.user = replace(User(), **{name: getattr(user, name) for name in _MARKER})


def _leave_marker(state: State, kind: str, name: str, stamp: Stamp) -> None:
    key = digest(kind, name)
    state.deletions[key] = max(stamp, state.deletions.get(key, BEFORE_ALL))
    request_purge(state)


def _drop_merges(state: State, person_id: str, reach: Stamp) -> None:
    set_merges(state, person_id, (merge for merge in merges_of(state, person_id) if merge.stamp >= reach))


def _drop_photo(state: State, photo_id: str, reach: Stamp) -> None:
    newer = [fact for fact in state.facts.get(photo_id, ()) if fact.stamp > reach]
    if photo_id in state.uploads and state.uploads[photo_id].stamp < reach:
        for table in (state.uploads, state.detections, state.staged):
            table.pop(photo_id, None)
        # Newer boxes wait for the photo again, as they would had the deletion arrived before them.
        newer = [replace(fact, instance_id=None) if fact.user_box else fact for fact in newer]
    set_facts(state, photo_id, newer)
