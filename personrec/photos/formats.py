"""Tells what a file is from its first bytes, and opens only the formats that people keep photos in."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from PIL import Image, ImageFile
from PIL.ExifTags import Base

from personrec.errors import InputError
from personrec.photos.limits import MAX_FILE_BYTES, MAX_PIXELS, MAX_SIDE_PX

# Pillow's own limit is below a 200-megapixel phone photo, and it offers no way to set one per file.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS

_PHOTO_NAME = re.compile(r"\.(jpe?g|jpe|jfif|mpo|png|webp|gif|tiff?|bmp|hei[cf]|hif|avif)\Z", re.IGNORECASE)

# The first match counts. Names in capitals are Pillow's.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{13}\0\0\0",
    "raw": rb"II\*\0....CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|II....HEAPCCDR|FOVb|\0MRM|....ftypcrx ",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "video": rb"....ftyp(?!M4A)|\0...(moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|\x30\x26\xb2\x75"
    rb"|\0\0\x01[\xb3\xba]|(G.{187}){4}|(....G.{187}){4}",
}
_SENSOR_DATA = (32803, 34892)  # TIFF's photometric interpretations for a colour filter array and linear raw.


def is_photo_name(name: str) -> bool:
    """Whether a file's extension is that of a supported format. Decoding goes by content alone."""
    return bool(_PHOTO_NAME.search(name))


def open_image(data: bytes) -> ImageFile.ImageFile:
    """Reads the header and holds it to the limits. No pixel is decoded yet."""
    if len(data) > MAX_FILE_BYTES:
        raise InputError("file_too_large", f"The file is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
    kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    if kind is None:
        raise InputError(
            "not_an_image", "The file is not a JPEG, PNG, WebP, GIF, TIFF, BMP, HEIC or AVIF image."
        )
    if kind == "video":
        raise InputError("video", "The file is a video; send a still from it instead.")
    if kind == "raw" or (kind == "TIFF" and _holds_sensor_data(data)):
        raise InputError("raw_image", "The file is a camera RAW image; send a JPEG made from it instead.")
    if kind == "HEIF":
        _register_heif()
    with blaming_the_file():
        image = Image.open(io.BytesIO(data), formats=[kind])
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE_PX:
        raise _too_many_pixels()
    return image


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Turns whatever a decoder raises into an InputError: on bad bytes they raise nearly every type."""
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_many_pixels() from error
    except MemoryError as error:
        raise InputError(
            "out_of_memory", "Memory ran out while decoding the image.", retryable=True
        ) from error
    except Exception as error:
        raise InputError(
            "damaged_image", "The image is damaged or cut short, and cannot be decoded."
        ) from error


def _too_many_pixels() -> InputError:
    return InputError(
        "too_many_pixels", f"The image is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE_PX:,} a side."
    )


def _holds_sensor_data(tiff: bytes) -> bool:
    """DNG, NEF, ARW and others are TIFFs, in which Pillow would see only the thumbnail."""
    with suppress(Exception):
        tags = Image.Exif()
        tags.load(tiff)
        return (
            Base.DNGVersion in tags
            or tags.get(Base.PhotometricInterpretation) in _SENSOR_DATA
            or (Base.SubIFDs in tags and tags.get(Base.NewSubfileType) == 1)
        )
    return False


@cache
def _register_heif() -> None:
    import pi_heif  # Late, so that the other formats need only Pillow.

    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
