"""What a file says of itself: which way is up, when it was taken, and its XMP. Nothing else is read."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base

from personrec.photos.orientation import Orientation

# The time of the last edit is left out: it would make one occasion of a batch of exports.
_CAPTURE_TAGS = (
    (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
)
_DATE = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)(?:\D(\d\d))?")
_OFFSET = re.compile(r"[+-](?:0\d|1[0-4]):?[0-5]\d")
_YEARS = range(1826, 2200)
_UNSET_CLOCKS = {datetime.fromisoformat(f"{year}-01-01") for year in (1904, 1970, 1980, 2000)}


@dataclass(frozen=True, slots=True)
class Metadata:
    orientation: Orientation
    """From the pixels as stored in the file, to which face regions refer."""
    pending: Orientation
    """From the pixels that the decoder gives. The TIFF and HEIF decoders have turned them already."""
    upright_size: tuple[int, int]
    taken_at: datetime | None
    xmp: bytes | None


def read_metadata(image: Image.Image) -> Metadata:
    """Of an image just opened. Damaged EXIF counts as none."""
    if image.format == "PNG":
        image.load()  # Its metadata may follow the pixels.
    orientation, taken_at = Orientation.UPRIGHT, None
    with suppress(Exception):
        # pi-heif resets the tag, because the container has the same rotation and it applies that.
        orientation = Orientation(image.info.get("original_orientation") or image.getexif()[Base.Orientation])
    with suppress(Exception):
        exif = image.getexif()
        taken_at = _capture_time(exif.get_ifd(IFD.Exif)) or _capture_time(dict(exif))
    pending = Orientation.UPRIGHT if image.format in ("TIFF", "HEIF") else orientation
    xmp = image.info.get("xmp")
    xmp = xmp.encode(errors="replace") if isinstance(xmp, str) else xmp
    return Metadata(
        orientation, pending, pending.turn_size(image.size), taken_at, xmp if isinstance(xmp, bytes) else None
    )


def _capture_time(tags: dict[int, Any]) -> datetime | None:
    for tag_ids in _CAPTURE_TAGS:
        date, subseconds, offset = (_text(tags.get(tag_id, "")) for tag_id in tag_ids)
        if not (fields := _DATE.match(date)):
            continue
        try:
            moment = datetime.fromisoformat("{}-{}-{}T{}:{}:{}".format(*fields.groups("00")))
        except ValueError:
            continue
        if moment.year not in _YEARS or moment in _UNSET_CLOCKS:
            continue
        if subseconds.isdecimal():
            moment += timedelta(seconds=float(f"0.{subseconds}"))
        if _OFFSET.fullmatch(offset):
            moment = moment.replace(tzinfo=datetime.strptime(offset, "%z").tzinfo)
        return moment
    return None


def _text(value: object) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip("\0 ")
