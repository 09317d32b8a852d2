"""Named faces in XMP, in the Metadata Working Group's (MWG) scheme and in Microsoft's."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from personrec.photos import xmp
from personrec.photos.limits import MAX_REGIONS
from personrec.photos.metadata import Metadata
from personrec.photos.orientation import Box, Orientation
from personrec.photos.photo import NamedRegion

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_SAME_FACE_IOU = 0.5


def read_regions(metadata: Metadata, sidecar: bytes | None = None) -> tuple[NamedRegion, ...]:
    """The sidecar's regions if it has a list of them, even an empty one, and otherwise the photo's."""
    embedded = metadata.xmp if metadata.xmp and b"Regions" in metadata.xmp else None
    for packet in (sidecar, embedded):
        rdf = xmp.parse(packet) if packet else None
        if rdf is not None and lists_regions(rdf):
            return named_faces(rdf, metadata.orientation)
    return ()


def lists_regions(rdf: Element) -> bool:
    return any(xmp.top_property(rdf, name) is not None for name in ("mwg-rs:Regions", "MP:RegionInfo"))


def named_faces(rdf: Element, orientation: Orientation) -> tuple[NamedRegion, ...]:
    """One name a face. MWG's wins over Microsoft's, which often repeats it, and a later over an earlier."""
    mwg = _usable(_mwg_faces(rdf, orientation))
    names = {face.name for face in mwg}
    faces = [face for face in _usable(_microsoft_faces(rdf)) if face.name not in names] + mwg
    return tuple(
        face
        for index, face in enumerate(faces)
        if all(overlap(face.xyxy, later.xyxy) < _SAME_FACE_IOU for later in faces[index + 1 :])
    )


def overlap(a: Box, b: Box) -> float:
    """Intersection over union."""
    shared = _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    return shared / (_area(a) + _area(b) - shared) if shared else 0.0


def _area(xyxy: Box) -> float:
    return max(0.0, xyxy[2] - xyxy[0]) * max(0.0, xyxy[3] - xyxy[1])


def _mwg_faces(rdf: Element, orientation: Orientation) -> Iterator[tuple[str, Box]]:
    """An area is a centre and a size, on the pixels as stored."""
    regions = xmp.top_property(rdf, "mwg-rs:Regions")
    dimensions = xmp.child(regions, "mwg-rs:AppliedToDimensions")
    for item in xmp.items(regions, "mwg-rs:RegionList")[:MAX_REGIONS]:
        if xmp.text(item, "mwg-rs:Type").lower() not in ("face", ""):
            continue
        area = xmp.child(item, "mwg-rs:Area")
        with suppress(ValueError, ZeroDivisionError):
            x, y, w, h = (float(xmp.text(area, f"stArea:{key}")) for key in "xywh")
            if xmp.text(area, "stArea:unit") == "pixel":
                width, height = (float(xmp.text(dimensions, f"stDim:{key}")) for key in "wh")
                x, y, w, h = x / width, y / height, w / width, h / height
            yield (
                xmp.text(item, "mwg-rs:Name"),
                orientation.turn_box((x - w / 2, y - h / 2, x + w / 2, y + h / 2)),
            )


def _microsoft_faces(rdf: Element) -> Iterator[tuple[str, Box]]:
    """A rectangle is a corner and a size, on the photo as shown."""
    for item in xmp.items(xmp.top_property(rdf, "MP:RegionInfo"), "MPRI:Regions")[:MAX_REGIONS]:
        with suppress(ValueError):
            x, y, w, h = map(float, xmp.text(item, "MPReg:Rectangle").split(","))
            yield xmp.text(item, "MPReg:PersonDisplayName"), (x, y, x + w, y + h)


def _usable(faces: Iterable[tuple[str, Box]]) -> list[NamedRegion]:
    clipped = (
        NamedRegion(name, (max(0.0, x1), max(0.0, y1), min(1.0, x2), min(1.0, y2)))
        for name, (x1, y1, x2, y2) in faces
        if name and math.isfinite(x1 + y1 + x2 + y2)
    )
    return [face for face in clipped if _area(face.xyxy) > 0]
