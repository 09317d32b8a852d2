"""Deleting photos, people and users.

Each removes what is here up to its `reach`, and keeps out what is yet to come up to its `stamp`.
Every function returns the photos that it touched.
"""

from dataclasses import replace

from personrec.library.facts import newer_than, set_facts, without_name
from personrec.library.names import Names
from personrec.library.state import BEFORE_ALL, Fact, Stamp, State, Verdict, digest


def _leave_marker(state: State, kind: str, name: str, stamp: Stamp) -> None:
    key = digest(kind, name)
    state.deletions[key] = max(stamp, state.deletions.get(key, BEFORE_ALL))
    state.user = replace(state.user, purge_owed=True)


def _drop_photo(state: State, photo_id: str, stamp: Stamp) -> None:
    set_facts(state, photo_id, newer_than(stamp, state.facts.get(photo_id, ())))
    if photo_id in state.uploads and state.uploads[photo_id].stamp < stamp:
        for table in (state.uploads, state.cues, state.staged):
            table.pop(photo_id, None)
        state.answers[photo_id] = Verdict(state.revision + 1, None)
        # Newer boxes wait for the photo again, as they would had the deletion arrived before them.
        newer = state.facts.get(photo_id, ())
        set_facts(
            state, photo_id, [replace(fact, instance_id=None) if fact.user_box else fact for fact in newer]
        )


def delete_photo(state: State, photo_id: str, stamp: Stamp, reach: Stamp) -> set[str]:
    _leave_marker(state, "photo", photo_id, stamp)
    _drop_photo(state, photo_id, reach)
    return {photo_id}


def delete_person(state: State, person_id: str, stamp: Stamp, reach: Stamp) -> set[str]:
    earlier = {key: merge for key, merge in state.merges.items() if merge.stamp < reach}
    aliases = Names(earlier.values()).aliases(person_id)
    for alias in aliases:
        _leave_marker(state, "person", alias, stamp)
    for key, merge in earlier.items():
        if merge.person_id in aliases:
            del state.merges[key]

    def scrubbed(fact: Fact) -> list[Fact]:
        return without_name(fact) if fact.person_id in aliases and fact.stamp < reach else [fact]

    touched = photos_naming(state, aliases)
    for photo_id in touched:
        set_facts(state, photo_id, [left for fact in state.facts[photo_id] for left in scrubbed(fact)])
    return touched


def photos_naming(state: State, person_ids: set[str]) -> set[str]:
    return {key for key, facts in state.facts.items() if any(fact.person_id in person_ids for fact in facts)}


def erase_user(state: State, stamp: Stamp, reach: Stamp) -> set[str]:
    touched = {*state.uploads, *state.facts}
    for photo_id in touched:
        _drop_photo(state, photo_id, reach)
    for key in [key for key, merge in state.merges.items() if merge.stamp < reach]:
        del state.merges[key]
    for key in [key for key, deleted in state.deletions.items() if deleted < stamp]:
        del state.deletions[key]
    # Events dated at the erasure or later are still needed to tell their redelivery from new ones.
    for key in [key for key, time_us in state.events.items() if time_us < stamp[0]]:
        del state.events[key]
    state.user = replace(state.user, floor=max(stamp, state.user.floor), purge_owed=True)
    if not state.uploads:
        for key in list(state.groups):
            del state.groups[key]
        state.user = replace(state.user, cue_versions={}, unsettled_photos=0, unsettled_feedback=False)
    return touched
