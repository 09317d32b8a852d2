"""The output records. None has a field for an embedding or an inferred attribute."""

import hashlib
import json
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

Box = tuple[float, float, float, float]
Status = Literal["tagged", "suggested", "unknown", "ignored"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


class Alternative(_Frozen):
    person_id: str
    confidence: float


class Person(_Frozen):
    """One instance: a person seen in a photo."""

    instance_id: str
    box: Box
    head_box: Box
    face_box: Box | None
    status: Status
    person_id: str | None
    confidence: float | None
    group_id: str | None
    alternatives: tuple[Alternative, ...]
    evidence: tuple[str, ...]


class _OfPhoto(_Frozen):
    user_id: str
    photo_id: str
    revision: int = Field(description="Keep the highest. It never restarts, even after erasure.")


class PhotoPeople(_OfPhoto):
    """A photo's whole state."""

    version: str | None
    width: int | None
    height: int | None
    failure: str | None = Field(description="The reason code of a photo that could not be read.")
    people: tuple[Person, ...]


class PhotoGone(_OfPhoto):
    """A deleted or trashed photo. On Kafka it is a tombstone with a `revision` header."""

    deleted: Literal[True] = True


Record = PhotoPeople | PhotoGone


def record_key(record: Record) -> bytes:
    return json.dumps([record.user_id, record.photo_id], separators=(",", ":"), ensure_ascii=False).encode()


class _Envelope(_Frozen):
    specversion: Literal["1.0"] = "1.0"
    source: Literal["personrec"] = "personrec"


class RecordEvent(_Envelope):
    """Who is in one photo."""

    type: Literal["photo.people"] = "photo.people"
    data: Record

    @computed_field  # type: ignore[prop-decorator]
    @property
    def id(self) -> str:
        return f"{hashlib.sha256(record_key(self.data)).hexdigest()[:32]}-{self.data.revision}"


class Erasure(_Frozen):
    user_id: str
    request_id: str = Field(description="The id of the `user.erased` or `user.opted_out` event.")
    photos_kept: int = Field(description="Photos that stay because they were uploaded after the request.")


class Receipt(_Envelope):
    """The bytes are gone."""

    type: Literal["user.erasure_completed"] = "user.erasure_completed"
    id: str
    data: Erasure


class Position(_Frozen):
    origin: str = Field(description="A topic or a file.")
    partition: int = 0
    offset: int = Field(description="A Kafka offset, or a line number from 1.")


class DeadLetter(_Frozen):
    """A message that could not be used."""

    reason: str = Field(description="A stable code.")
    error: str = Field(description="A sentence that names the cause.")
    retryable: bool
    position: Position
    message: str = Field(description="The message with secrets removed; a valid event is in structured mode.")
