"""A file's bytes to upright RGB pixels, at the least cost that keeps enough of them."""

import io
import math

import numpy as np
from PIL import Image, ImageOps

from personrec.errors import InputError
from personrec.photos.photo import Photo


def decode(data: bytes, min_side_px: int) -> Photo:
    """Keeps at least the area of a 4:3 photo whose short side is `min_side_px`, and under four times it."""
    try:
        image = Image.open(io.BytesIO(data))
        width, height = image.size
        factor = _spare_factor(image.size, min_side_px)
        image.draft("RGB", (max(1, width // factor), max(1, height // factor)))
        if image.getexif().get(0x0112) in (5, 6, 7, 8):
            width, height = height, width
        upright = ImageOps.exif_transpose(image).convert("RGB")
    except OSError as error:
        raise InputError("not_an_image", "The file is not an image in a supported format.") from error
    return Photo(np.asarray(upright.reduce(_spare_factor(upright.size, min_side_px))), width, height)


def _spare_factor(size: tuple[int, int], min_side_px: int) -> int:
    return max(1, int(math.sqrt(size[0] * size[1] * 3 / 4) / min_side_px))
