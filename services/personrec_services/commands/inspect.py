"""`inspect`: what the store holds, and whether it is whole."""

import json
from collections import Counter
from typing import Annotated, Any

import typer

from personrec.contract.records import PhotoPeople
from personrec.library.library import Library, Policy
from personrec.store.commit_file import UnreadableStoreError
from personrec.store.history import History, user_key
from personrec.store.store import Store, unknown_user
from personrec_services.settings import StoreSettings


def inspect(
    settings: StoreSettings,
    user: Annotated[
        str | None, typer.Argument(help="A user's id. Without one, every user is checked.")
    ] = None,
) -> None:
    """Print a user's counts, people, versions and store health as JSON. Exits 1 if anything is unreadable."""
    store = Store(settings.store)
    report: dict[str, Any] = {"store": store.existing_config().model_dump()}
    if user is None:
        users = report["users"] = [_describe(store, key, brief=True) for key in store.user_keys()]
    else:
        users = [_describe(store, user_key(user), brief=False)]
        if users[0].get("revision") == 0:
            raise unknown_user(user)
        report |= users[0] | {"user_id": user, "marks": len(store.marks.of_user(user))}
    typer.echo(json.dumps(report, indent=2))
    raise typer.Exit(any(each["health"] != "ok" for each in users))


def _describe(store: Store, key: str, brief: bool) -> dict[str, Any]:
    history = History(store.blobs, key)
    try:
        state = history.load()
    except UnreadableStoreError as error:
        return {"key": key, "health": error.failure.reason, "error": str(error)}
    user = state.user
    summary = {
        "user_id": user.user_id,
        "key": key,
        "health": "ok",
        "revision": state.revision,
        "photos": len(state.uploads),
    }
    if brief:
        return summary
    records = Library(user.user_id or "", state, Policy(tuning=store.tuning)).records(0)
    shown = [record for record in records if isinstance(record, PhotoPeople)]
    everybody = [person for record in shown for person in record.people]
    named = Counter((person.person_id, person.status) for person in everybody if person.person_id)
    return summary | {
        "trashed_photos": len(state.uploads) - len(shown),
        "failed_photos": Counter(record.failure for record in shown if record.failure),
        "instances": Counter(person.status for person in everybody),
        "people": {
            name: {status: named[name, status] for status in ("tagged", "suggested")}
            for name, _ in sorted(named)
        },
        "groups": len({person.group_id for person in everybody} - {None}),
        "facts": sum(map(len, state.facts.values())),
        "facts_on_unknown_instances": sum(
            fact.instance_id not in (None, *sighting.header.instance_ids, *sighting.header.dormant_ids)
            for photo_id, sighting in state.cues.items()
            for fact in state.facts.get(photo_id, ())
        ),
        "photos_awaited": len({*state.facts} - {*state.uploads}),
        "consent": user.consent,
        "cue_versions": user.cue_versions,
        "photos_with_other_cues": sum(
            not sighting.header.failure and sighting.header.cue_versions != user.cue_versions
            for sighting in state.cues.values()
        ),
        "purge_owed": user.purge_owed,
        "files": len(history.segments),
        "bytes": sum(segment.size_bytes for segment in history.segments),
    }
