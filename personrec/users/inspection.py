"""What the store holds of a user, and whether it is whole."""

from collections import Counter
from typing import Any

from personrec.library.library import Library
from personrec.library.state import State
from personrec.store.files import FORMAT, UnreadableStoreError
from personrec.store.layout import CARRIED
from personrec.store.log import CommitLog
from personrec.store.snapshot import SegmentError
from personrec.store.store import Store


def health(store: Store, key: str) -> dict[str, Any]:
    """It reads every file of the user's, which checks its pages."""
    log = CommitLog(store.blobs, key)
    while True:
        head = log.head()
        try:
            snapshot = log.latest()
            for path in (path for path, segment in snapshot.segments.items() if segment.family != CARRIED):
                snapshot.read([path])
        except (UnreadableStoreError, SegmentError) as caught:
            error = caught.cause if isinstance(caught, SegmentError) else caught
            if log.head() == head:
                return {"key": key, "health": error.failure.reason, "error": str(error)}
        else:
            user, version = State(snapshot).user, 1 if snapshot.is_migrated else FORMAT
            found = {"health": "ok", "format": version, "revision": snapshot.revision, "photos": user.photos}
            return {"user_id": user.user_id, "key": key, **found}


def summary(library: Library, store: Store) -> dict[str, Any]:
    state, user, shown = library.state, library.state.user, library.photos()
    everybody = [person for record in shown for person in record.people]
    named = Counter((person.person_id, person.status) for person in everybody if person.person_id)
    facts, read, files = state.facts.load(), state.detections.metadata(), store.log(library.user_id).files()
    return {
        "trashed_photos": user.photos - len(shown),
        "failed_photos": Counter(record.failure for record in shown if record.failure),
        "instances": Counter(person.status for person in everybody),
        "people": {
            name: {status: named[name, status] for status in ("tagged", "suggested")}
            for name, _ in sorted(named)
        },
        "groups": len({person.group_id for person in everybody} - {None}),
        "facts": sum(map(len, facts.values())),
        "facts_on_unknown_instances": sum(
            fact.instance_id not in (None, *read[key].all_ids)
            for key in facts.keys() & read
            for fact in facts[key]
        ),
        "photos_awaited": len(facts.keys() - read),
        "consent": user.consent,
        "cue_versions": user.cue_versions,
        "photos_with_other_cues": sum(
            not each.failure and each.cue_versions != user.cue_versions for each in read.values()
        ),
        "purge_owed": user.purge_from is not None,
        "files": len(files),
        "bytes": sum(each.size_bytes for each in files),
        "marks": len(store.outbox.of_user(library.user_id, user.partition)),
    }
