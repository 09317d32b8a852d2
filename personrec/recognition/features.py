"""What recognition knows of one photo, and the rows in which that is kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np

from personrec.columns import Codec, Float32
from personrec.recognition.trust import duplicate_detections, face_trust
from personrec.vision.instances import Instances

APPEARANCE_CUES = frozenset({"head", "upper", "body", "scene", "surroundings"})


@dataclass(frozen=True, slots=True)
class Feedback:
    """All that the user has said of one instance, with merges resolved."""

    tag: str | None = None
    rejected: frozenset[str] = frozenset()
    ignored: bool = False
    aside: bool = False
    """The tag's box lies beside this instance, whose looks may thus be somebody else's."""


@dataclass(frozen=True, slots=True)
class PhotoFeatures:
    """The tuples have one entry for each row of `instances`, which may lack some of the library's cues."""

    instance_ids: tuple[str, ...]
    instances: Instances
    feedback: tuple[Feedback, ...]
    taken_at_s: float | None = None
    album_id: str | None = None
    utc_offset_s: int | None = 0
    """Of the camera's clock. Where it is None, `taken_at_s` is local time."""


@dataclass(frozen=True, slots=True)
class IndexRow:
    """What a search of the whole library needs of a photo. It changes only with the photo's detections."""

    checksum: int
    instance_ids: tuple[str, ...]
    face_trust: tuple[Float32, ...]
    face_yaw: tuple[Float32, ...]
    faces: bytes
    """The vectors of the faces with any trust."""
    scene: bytes
    has_appearance: bool
    dormant_ids: tuple[str, ...] = ()

    @classmethod
    def of(cls, instance_ids: Sequence[str], instances: Instances, dormant_ids: tuple[str, ...] = ()) -> Self:
        cues, absent = instances.cues, np.zeros((len(instances), 0), dtype=np.int8)
        faces, has_appearance = cues.get("face", absent), cues.keys() >= APPEARANCE_CUES
        scenes = cues["scene"] if has_appearance else absent
        trust = face_trust(instances.quality) * faces.any(axis=1)
        content = [" ".join(instance_ids).encode(), instances.xyxy.tobytes(), instances.quality.tobytes()]
        content += (cues[name].tobytes() for name in sorted(cues))
        return cls(
            checksum(b"".join(content)),
            tuple(instance_ids),
            tuple(trust.tolist()),
            tuple(instances.quality_of("face_yaw").tolist()),
            faces[trust > 0].tobytes(),
            scenes[scenes.any(axis=1)][:1].tobytes(),
            has_appearance,
            dormant_ids,
        )


class NamedInstance(NamedTuple):
    position: int
    person_id: str


@dataclass(frozen=True, slots=True)
class LabelRow:
    """A photo's occasion and feedback. Instances are given by their position."""

    taken_at_s: float | None
    utc_offset_s: int | None
    album_id: str | None
    tags: tuple[NamedInstance, ...]
    rejections: tuple[NamedInstance, ...]
    ignored: tuple[int, ...]
    aside: tuple[int, ...]
    duplicates: tuple[int, ...]

    @classmethod
    def of(cls, photo: PhotoFeatures, with_cues: Callable[[], Instances] | None = None) -> Self:
        """`with_cues` fetches the cues, which few photos need, where `photo` comes without them."""
        said = [(position, each) for position, each in enumerate(photo.feedback) if not each.ignored]
        tags = tuple(NamedInstance(position, each.tag) for position, each in said if each.tag is not None)
        return cls(
            photo.taken_at_s,
            photo.utc_offset_s,
            photo.album_id,
            tags,
            tuple(NamedInstance(position, name) for position, each in said for name in sorted(each.rejected)),
            tuple(position for position, each in enumerate(photo.feedback) if each.ignored),
            tuple(position for position, each in said if each.aside),
            duplicate_detections(photo.instances, dict(tags), with_cues or (lambda: photo.instances)),
        )


@dataclass(frozen=True, slots=True)
class CueRow:
    """Each cue's int8 vectors, and the float32 boxes of the bodies, one instance after another."""

    vectors: dict[str, bytes]
    body_xyxy: bytes

    @classmethod
    def of(cls, instances: Instances) -> Self:
        vectors = {name: each.tobytes() for name, each in instances.cues.items()}
        return cls(vectors, instances.boxes("body").astype("<f4").tobytes())


INDEX = Codec[IndexRow](IndexRow)
LABELS = Codec[LabelRow](LabelRow)


def checksum(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest(), "little", signed=True)
