"""Images that the tests make, in which any turn, mirror or change of colour shows."""

import io

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from personrec.errors import InputError

# How a camera stores an upright scene under each EXIF orientation, from the standard's table.
_AS_STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def scene(width=96, height=64):
    """Red rises to the right, and green downwards."""
    x, y = np.meshgrid(np.linspace(0, 255, width), np.linspace(0, 255, height))
    return Image.fromarray(np.dstack([x, y, np.full_like(x, 40)]).astype(np.uint8))


def noise(width=320, height=240):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def stored_as(orientation, upright, kind="JPEG", **options):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    return encoded(Image.fromarray(_AS_STORED[orientation](np.asarray(upright))), kind, exif=exif, **options)


def difference(pixels, expected):
    assert pixels.shape == np.shape(expected)
    return np.abs(pixels.astype(int) - np.asarray(expected)).mean()


def failure_of(call, *args):
    with pytest.raises(InputError) as raised:
        call(*args)
    return raised.value.failure
