"""A store: every user's commit log, the outbox, and its config."""

import json
import uuid
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from personrec.errors import SetupError
from personrec.models.bundle import CueSet
from personrec.models.tuning import Tuning
from personrec.photos.redact import redact
from personrec.store.blobs import Blobs, StoreUnavailableError, open_blobs
from personrec.store.files import FORMAT
from personrec.store.log import CommitLog, user_key
from personrec.store.outbox import Outbox

Consent = Literal["required", "assumed"]
_CONFIG = "store.json"
_BINDING = "binding.json"
_TUNING = "tunings/{}.safetensors"


class StoreConfig(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    consent: Consent | None = None
    """Until somebody says, consent is assumed and `serve` does not start."""
    cues: CueSet | None = None
    tuning: str | None = None
    """The id of the tuning that new photos get."""
    served: bool = False
    """Whether records go to a topic, and all that the store held before are in the outbox."""
    announced_through: str = ""
    """Until then: the key of the last user whose records were put there."""


class Binding(BaseModel):
    """Whose events a served store holds. The group's offsets bear the id, which binds them in return."""

    model_config = ConfigDict(frozen=True)

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    group: str
    topic: str


def unknown_user(user_id: str) -> SetupError:
    return SetupError(f"The store has no user {user_id!r}; `personrec inspect` lists them.")


class Store:
    def __init__(self, location: str, blobs: Blobs | None = None) -> None:
        """`location` is a folder or `s3://bucket/prefix`. Nothing is read or written yet."""
        self.location = location
        self.blobs = blobs or open_blobs(location)
        self.outbox = Outbox(self.blobs)
        self._has_format = False
        self._tunings: dict[str, Tuning] = {}

    def log(self, user_id: str) -> CommitLog:
        return CommitLog(self.blobs, user_key(user_id))

    def user_keys(self) -> Sequence[str]:
        return sorted(self.blobs.folders("users"))

    def config(self) -> StoreConfig | None:
        """None where there is no store yet."""
        if (content := self.blobs.get(_CONFIG)) is None:
            return None
        where = f"{redact(self.location)}/{_CONFIG}"
        try:
            if (version := json.loads(content)["format"]) > FORMAT:
                raise SetupError(
                    f"{where} has format {version}, and this release reads up to {FORMAT}; upgrade."
                )
            return StoreConfig.model_validate_json(content)
        except (ValueError, KeyError, TypeError):
            raise SetupError(f"{where} is damaged; restore it from a backup.") from None

    def existing_config(self) -> StoreConfig:
        if (config := self.config()) is None:
            raise SetupError(f"There is no store at {redact(self.location)}; check --store.")
        return config

    def remember(self, config: StoreConfig) -> None:
        if config != self.config():
            self.blobs.put(_CONFIG, config.model_dump_json(indent=2).encode())

    def binding(self) -> Binding | None:
        if (content := self.blobs.get(_BINDING)) is None:
            return None
        try:
            return Binding.model_validate_json(content)
        except ValueError:
            where = f"{redact(self.location)}/{_BINDING}"
            raise SetupError(f"{where} is damaged; restore it, or run `serve --rebind`.") from None

    def is_served(self) -> bool:
        """Whether the outbox is the service's to clear. It binds the store before it looks there."""
        return self.existing_config().served or self.binding() is not None

    def bind(self, binding: Binding, *, overwrite: bool = False) -> None:
        """Without `overwrite`, the first of several services that start together wins."""
        write = self.blobs.put if overwrite else self.blobs.create
        write(_BINDING, binding.model_dump_json(indent=2).encode())

    def keep_tuning(self, tuning: Tuning) -> None:
        """For good: a library needs the calibration of whichever tuning made its cues."""
        self.blobs.put(_TUNING.format(tuning.id), tuning.to_bytes())

    def tuning(self, tuning_id: str) -> Tuning:
        if tuning_id not in self._tunings:
            path = _TUNING.format(tuning_id)
            where = f"{redact(self.location)}/{path}"
            if (content := self.blobs.get(path)) is None:
                raise SetupError(f"{where} is missing; give the trained file as --tuning to put it back.")
            self._tunings[tuning_id] = Tuning.from_bytes(content, where)
        return self._tunings[tuning_id]

    def raise_format(self) -> None:
        """Before anything of today's format is written, so that older releases refuse to start."""
        if not self._has_format and (config := self.config()) and config.format < FORMAT:
            self.remember(config.model_copy(update={"format": FORMAT}))
        self._has_format = True

    def check(self) -> None:
        """Prove that the store takes writes, and refuses a second create of one name."""
        probe = f"probe-{uuid.uuid4().hex}"
        try:
            outcomes = [self.blobs.create(probe, b""), self.blobs.create(probe, b"")]
            self.blobs.delete([probe])
        except StoreUnavailableError as error:
            raise SetupError(f"The store {redact(self.location)} cannot be written: {error}.") from None
        if outcomes != [True, False]:
            raise SetupError(
                f"The store {redact(self.location)} has no create-if-absent, so writers could overwrite "
                "each other; use an S3 server with conditional writes, or a disk with hard links."
            )
