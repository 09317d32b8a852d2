"""JPEG's own ways: decoding at a fraction of the size, and making do with a file that ends early."""

import re

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from personrec.errors import InputError
from personrec.photos.formats import open_image

_END_OF_IMAGE = b"\xff\xd9"
_SCAN_HEADER = re.compile(rb"\xff\xda\0(?:\x08\x01|\x0a\x02|\x0c\x03|\x0e\x04)")
_MAX_SCANS = 100  # Encoders write about ten, and each costs a pass over the whole image.
_MAX_MISSING_SHARE = 0.5


def load_jpeg(image: JpegImageFile, data: bytes, factor: int) -> Image.Image:
    """Decodes `image`, opened from `data`, at 1/2, 1/4 or 1/8 of its size if `factor` allows."""
    if image.info.get("progressive") and sum(1 for _ in _SCAN_HEADER.finditer(data)) > _MAX_SCANS:
        raise InputError("damaged_image", f"The JPEG has more than {_MAX_SCANS} scans.")
    size = (max(1, image.width // factor), max(1, image.height // factor))
    # An interrupted copy may leave zeros for the rest of the file, which would decode as noise.
    received = data.rstrip(b"\0")
    try:
        return _load(image if len(received) == len(data) else open_image(received), size)
    except OSError:
        partial = _load(open_image(received + _END_OF_IMAGE), size)
    if _blank_share(partial) > _MAX_MISSING_SHARE or _lacks_detail(image, received):
        raise InputError("damaged_image", "The JPEG is cut short, and most of the picture is missing.")
    return partial


def holds_all_coefficients(image: JpegImageFile, data: bytes) -> bool:
    """Whether the decoder needs memory for the full size, as it does for any JPEG of several scans."""
    # Pillow stops reading after the first scan's header, whose length tells how many components it has.
    position = image.fp.tell() if image.fp else 0
    interleaved = data.startswith(b"\xff\xda", max(0, position - 8 - 2 * image.layers))
    return bool(image.info.get("progressive")) or not interleaved


def _load(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    image.draft(None, size)
    image.load()
    return image


def _blank_share(partial: Image.Image) -> float:
    """The decoder fills the rows that never came with one flat colour."""
    columns = np.asarray(partial.resize((16, partial.height), Image.Resampling.NEAREST))
    blank = (columns == columns[-1, -1]).reshape(partial.height, -1).all(axis=1)
    return float(np.logical_and.accumulate(blank[::-1]).mean())


def _lacks_detail(image: JpegImageFile, received: bytes) -> bool:
    """A progressive JPEG is a blur until the scan that reaches the last coefficient of brightness."""
    finest_scan = rb"\xff\xda\0\x08\x01" + re.escape(bytes([image.layer[0][0]])) + rb".[^\0]\x3f"
    return bool(image.info.get("progressive")) and not re.search(finest_scan, received, re.DOTALL)
