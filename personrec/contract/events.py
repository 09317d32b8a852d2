"""The input events: CloudEvents 1.0, keyed by user."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

MAX_ID_CHARS = 16_384
# A record repeats names for each of its people, and must still fit one Kafka message.
MAX_NAME_CHARS = 512


def _digits(value: object) -> object:
    return str(value) if type(value) is int else value


def _blank_is_absent(value: object) -> object:
    return None if value == "" else value


def _utc_unless_said(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _inside_photo(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    x1, y1, x2, y2 = (min(max(edge, 0.0), 1.0) for edge in box)
    if not (all(-0.5 <= edge <= 1.5 for edge in box) and x1 < x2 and y1 < y2):
        raise ValueError("a box is [x1, y1, x2, y2] in fractions of the photo, with x1 < x2 and y1 < y2")
    return x1, y1, x2, y2


_Digits = BeforeValidator(_digits, json_schema_input_type=Annotated[str, Field(min_length=1)] | int)
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARS), _Digits]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS), _Digits]
OptionalId = Annotated[Id | None, BeforeValidator(_blank_is_absent)]
Box = Annotated[tuple[float, float, float, float], AfterValidator(_inside_photo)]
Instant = Annotated[datetime, AfterValidator(_utc_unless_said)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class OfUser(_Frozen):
    user_id: Id


class OfPhoto(OfUser):
    photo_id: Id


class UploadData(OfPhoto):
    uri: str = Field(min_length=1, description="A path, file://, s3:// or https:// under a photo root.")
    taken_at: Annotated[datetime | None, BeforeValidator(_blank_is_absent)] = None
    album_id: OptionalId = None
    version: OptionalId = Field(None, description="Changes when the pixels do.")


class MoveData(OfPhoto):
    until_upload: bool | None = Field(
        None, description="A trashing that a later upload ends, or a restoring that ends only such a one."
    )


class VersionData(OfPhoto):
    uri: str = Field(min_length=1, description="The object's s3:// address.")


class Target(OfPhoto):
    """One person in one photo: by `instance_id`, or by `box` and `part`."""

    instance_id: OptionalId = None
    box: Box | None = None
    part: Literal["face", "head", "body"] | None = None

    @model_validator(mode="after")
    def _points_somewhere(self) -> Self:
        if self.instance_id is None and (self.box is None or self.part is None):
            raise ValueError("give either instance_id, or both box and part")
        return self


class NamedTarget(Target):
    person_id: Name


class OfPerson(OfUser):
    person_id: Name


class GroupData(OfPerson):
    group_id: Id
    instance_ids: tuple[Id, ...] | None = Field(None, description="The members that the user saw.")


class MergeData(OfPerson):
    into: Name


class _Envelope(_Frozen):
    specversion: Literal["1.0"] = "1.0"
    id: Id
    source: Id
    time: AwareDatetime | None = Field(None, description="When the user acted. The later time wins.")
    _published: datetime | None = None
    """Kafka's timestamp. It is no part of the message, and shows up a `time` from a fast clock."""


class PhotoUploaded(_Envelope):
    """Finds the people in a photo. The same version again only updates the other fields."""

    type: Literal["photo.uploaded"]
    data: UploadData


class PhotoMoved(_Envelope):
    """Takes a photo out of recognition and output, keeping its facts; or brings it back."""

    type: Literal["photo.trashed", "photo.restored"]
    data: MoveData


class VersionRemoved(_Envelope):
    """A versioned bucket lost a version or a delete marker. What it still holds decides the photo's fate."""

    type: Literal["photo.version_removed"]
    data: VersionData


class PhotoDeleted(_Envelope):
    """Removes all that came from a photo."""

    type: Literal["photo.deleted"]
    data: OfPhoto


class NameJudged(_Envelope):
    """Says that somebody is, or is not, a person."""

    type: Literal["person.tagged", "suggestion.rejected"]
    data: NamedTarget


class InstanceJudged(_Envelope):
    """Withdraws a tag, or sets aside a statue, poster or passer-by, or undoes that."""

    type: Literal["person.untagged", "instance.ignored", "instance.restored"]
    data: Target


class GroupNamed(_Envelope):
    """Tags the listed instances, or else the group's present members."""

    type: Literal["group.named"]
    data: GroupData


class PersonMerged(_Envelope):
    """Two names were one person; the old id now means the new."""

    type: Literal["person.merged"]
    data: MergeData


class PersonDeleted(_Envelope):
    """Forgets a name and its tags."""

    type: Literal["person.deleted"]
    data: OfPerson


class UserChose(_Envelope):
    """Erases a user; erases and ignores later uploads; or gives consent."""

    type: Literal["user.erased", "user.opted_out", "user.opted_in"]
    data: OfUser


PhotoFeedback = PhotoMoved | NameJudged | InstanceJudged
Event = (
    PhotoUploaded
    | PhotoFeedback
    | PhotoDeleted
    | VersionRemoved
    | GroupNamed
    | PersonMerged
    | PersonDeleted
    | UserChose
)


def erases(event: Event) -> bool:
    return event.type in ("user.erased", "user.opted_out")
