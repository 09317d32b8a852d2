"""Past uploads from a folder or an S3 prefix, and the users of the store itself."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial

from personrec.contract.events import Event
from personrec.contract.records import Position
from personrec.errors import InputError, SetupError
from personrec.photos.redact import redact
from personrec.photos.source import PhotoSource, is_photo_name
from personrec.store.files import UnreadableStoreError
from personrec.store.log import CommitLog, user_key
from personrec.store.store import Store
from personrec_services.replay.files import past_event
from personrec_services.shard.messages import JobKind, Message, StoreJob, Unusable, parsed


def read_prefix(prefix: str, owner: str | None, listed_at: datetime | None = None) -> Iterator[Message]:
    """A photo's id is its path. Without an owner, the first folder is the user's id instead."""
    photos = (listed for listed in PhotoSource(()).list(prefix) if is_photo_name(listed.name))
    parse = partial(past_event, listed_at=listed_at)
    try:
        for number, listed in enumerate(photos, start=1):
            user_id, _, photo_id = (owner, "", listed.name) if owner else listed.name.partition("/")
            if not photo_id:
                raise SetupError(
                    f"{listed.name} is in no user's folder; say whose photos these are with --owner."
                )
            row = json.dumps(
                {"user_id": user_id, "photo_id": photo_id, "uri": listed.uri, "version": listed.etag}
            )
            yield parsed(Position(origin=redact(prefix), offset=number), row.encode(), parse)
    except InputError as error:
        raise SetupError(f"{error} Run again to go on.") from None


def read_users(location: str, kind: JobKind, users: Sequence[str]) -> Iterator[Message]:
    store = Store(location)
    for number, key in enumerate(map(user_key, users) if users else store.user_keys(), start=1):
        position = Position(origin=f"users/{key}", offset=number)
        try:
            if user_id := CommitLog(store.blobs, key).owner():
                yield Message(position, StoreJob(user_id, kind))
        except UnreadableStoreError as error:
            yield Message(position, Unusable(error.failure, b""))


def read_events(events: Iterable[Event]) -> Iterator[Message]:
    return (
        Message(Position(origin="events", offset=number), event)
        for number, event in enumerate(events, start=1)
    )
