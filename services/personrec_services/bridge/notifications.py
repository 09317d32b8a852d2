"""Bucket notifications: S3's and MinIO's, bare, from SNS or from EventBridge."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus

import jmespath
from pydantic import BaseModel, ValidationError

from personrec.contract.events import Instant
from personrec.contract.parsing import read_json
from personrec.errors import Failure, InputError, SetupError
from personrec.library.state import digest
from personrec.photos.fetching import is_hidden, is_sidecar
from personrec_services.bridge.drafts import Draft
from personrec_services.settings import BridgeSettings

_RECORDS = jmespath.compile(
    "Records[*].{name: eventName, time: eventTime, bucket: s3.bucket.name, key: s3.object.key,"
    " etag: s3.object.eTag, version_id: s3.object.versionId, sequencer: s3.object.sequencer}"
)
_EVENT_BRIDGE = jmespath.compile(
    '[{name: "detail-type", time: time, bucket: detail.bucket.name, key: detail.object.key,'
    ' etag: detail.object.etag, version_id: detail.object."version-id", sequencer: detail.object.sequencer,'
    ' deletion: detail."deletion-type"}]'
)
# MinIO also says ObjectCreated when only tags, retention or a legal hold have changed.
_WRITTEN = re.compile(r"(s3:)?ObjectCreated:(Put|Post|Copy|CompleteMultipartUpload)|Object Created")
_REMOVED = re.compile(r"(s3:)?(ObjectRemoved|LifecycleExpiration):Delete\w*|Object Deleted")
_KEY_PARTS = {"user_id", "photo_id", "album_id"}


class _Change(BaseModel, frozen=True):
    name: str
    time: Instant | None
    bucket: str
    key: str
    etag: str | None
    version_id: str | None
    sequencer: str | None
    deletion: str | None = None

    @property
    def order(self) -> tuple[float, int, str]:
        """The sequencer, a hexadecimal number, orders one key's changes within a millisecond."""
        sequencer = (self.sequencer or "").lstrip("0").upper()
        return self.time.timestamp() if self.time else 0, len(sequencer), sequencer

    @property
    def leaves_marker(self) -> bool:
        return "DeleteMarkerCreated" in self.name or self.deletion == "Delete Marker Created"


class Notifications:
    def __init__(self, settings: BridgeSettings) -> None:
        self._pattern = _compiled("--key-pattern", settings.key_pattern)
        self._skipped = _compiled("--skip-keys", settings.skip_keys) if settings.skip_keys else None
        self._skip_version_removals = settings.skip_version_removals
        if not {"user_id", "photo_id"} <= set(self._pattern.groupindex) <= _KEY_PARTS:
            raise SetupError(
                "--key-pattern needs the groups (?P<user_id>...) and (?P<photo_id>...), "
                "and may name no other but album_id."
            )

    def drafts(self, document: Any, key: str | None, headers: Mapping[str, str]) -> list[Draft | Failure]:
        changes: list[_Change] = []
        failures: list[Failure] = []
        for record in _records(document):
            try:
                changes.append(_Change.model_validate(record))
            except ValidationError as error:
                first = error.errors()[0]
                sentence = f"A record's {first['loc'][0]} is wrong: {first['msg']}."
                failures.append(Failure("invalid_notification", sentence))
        changes.sort(key=lambda change: change.order)
        return [*failures, *(draft for change in changes for draft in self._drafts(change))]

    def _drafts(self, change: _Change) -> list[Draft | Failure]:
        key, event_types = unquote_plus(change.key), self._event_types(change)
        if not event_types or self._is_skipped(key):
            return []
        if not (match := self._pattern.fullmatch(key)):
            return [
                Failure("key_mismatch", f"The key {key[:300]!r} fits neither --key-pattern nor --skip-keys.")
            ]
        uri = f"s3://{change.bucket}/{key}"
        version = (change.etag or "").strip('"') or change.version_id or change.sequencer
        details: dict[str, dict[str, object]] = {
            "photo.uploaded": {"uri": uri, "version": version},
            "photo.version_removed": {"uri": uri},
            "photo.trashed": {"until_upload": True},
        }
        return [
            Draft(
                event_type,
                match.groupdict() | details.get(event_type, {}),
                # By content, so that it is also recognised when the bucket itself sends a notification twice.
                digest(change.bucket, key, event_type, change.order) if change.sequencer else None,
                change.time,
            )
            for event_type in event_types
        ]

    def _event_types(self, change: _Change) -> list[str]:
        if _WRITTEN.fullmatch(change.name):
            return ["photo.uploaded"]
        if not _REMOVED.fullmatch(change.name):
            return []
        # A notification does not say what it removed, or what is left: the service asks the bucket.
        removal = [] if self._skip_version_removals else ["photo.version_removed"]
        if change.leaves_marker:
            # While versioning is suspended, a marker has no id, and takes the place of a version without one.
            return ["photo.trashed", *(removal if change.version_id in (None, "", "null") else ())]
        return removal if change.version_id else ["photo.deleted"]

    def _is_skipped(self, key: str) -> bool:
        no_photo = key.endswith("/") or is_sidecar(key) or any(map(is_hidden, key.split("/")))
        return no_photo or bool(self._skipped and self._skipped.search(key))


def _records(document: Any) -> list[Any]:
    match document:
        case {"Type": "Notification", "Message": str(inner)}:
            return _records(read_json(inner.encode(errors="replace")))
        case {"Event": "s3:TestEvent"} | None:
            return []
        case {"Records": list()}:
            return list(_RECORDS.search(document))
        case {"source": "aws.s3"}:
            return list(_EVENT_BRIDGE.search(document))
    raise InputError("unmapped", "The message is not an S3 notification; for other JSON, set a mapping.")


def _compiled(flag: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.DOTALL)
    except re.error as error:
        raise SetupError(f"{flag} is not a regular expression: {error}.") from None
