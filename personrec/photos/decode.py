"""A file's bytes to upright RGB pixels, at the least cost that keeps enough of them."""

import math
import threading
from contextlib import AbstractContextManager, closing, nullcontext

import numpy as np
from PIL import Image
from PIL.ExifTags import Base
from PIL.JpegImagePlugin import JpegImageFile

from personrec.errors import InputError
from personrec.photos.formats import blaming_the_file, open_image
from personrec.photos.jpeg import holds_all_coefficients, load_jpeg
from personrec.photos.limits import MAX_DECODE_BYTES
from personrec.photos.metadata import read_metadata
from personrec.photos.photo import Photo
from personrec.photos.regions import read_regions

# A side may fall this far short of the one asked for, where that saves decoding four times the pixels.
_SIDE_TOLERANCE = 0.94
_STRIP_PIXELS = 1 << 20
_GROUND = (128, 128, 128)
_WHITE_LEVELS = (1, 255, 1023, 4095, 65535)

# At the decoder's peak, with the copies that it keeps.
_BYTES_PER_PIXEL = {"PNG": 4, "GIF": 4, "BMP": 4, "TIFF": 8, "HEIF": 8, "WEBP": 16, "AVIF": 16}
_LARGE_BYTES = 256 << 20
_one_large_image = threading.Lock()


def decode(data: bytes, min_side_px: int, sidecar: bytes | None = None) -> Photo:
    """Keeps from about one to four times the area of a 4:3 photo whose short side is `min_side_px`.

    A smaller photo keeps all its pixels. Face regions in the XMP `sidecar` replace the photo's own.
    Whatever the bytes, the only error is an InputError. Any number of threads may call this.
    """
    image = open_image(data)
    min_area = (min_side_px * _SIDE_TOLERANCE) ** 2 * 4 / 3
    with blaming_the_file(), _memory_for(image, data, min_area), closing(image):
        metadata = read_metadata(image)
        pixels = np.asarray(metadata.pending.turn_image(_reduced_rgb(image, data, min_area)))
    return Photo(pixels, *metadata.upright_size, metadata.taken_at, read_regions(metadata, sidecar))


def _spare_factor(image: Image.Image, min_area: float) -> int:
    return max(1, int(math.sqrt(image.width * image.height / min_area)))


def _memory_for(image: Image.Image, data: bytes, min_area: float) -> AbstractContextManager[object]:
    """Large images take turns, so that threads do not multiply the peak."""
    pixel_count = image.width * image.height
    if isinstance(image, JpegImageFile):
        needed = 4 * pixel_count // min(8, _spare_factor(image, min_area)) ** 2
        needed += 2 * image.layers * pixel_count * holds_all_coefficients(image, data)
    else:
        if image.format == "TIFF":  # A tile may claim to be larger than its image.
            tags = image.getexif()
            pixel_count = max(
                pixel_count, int(tags.get(Base.TileWidth, 0)) * int(tags.get(Base.TileLength, 0))
            )
        needed = pixel_count * _BYTES_PER_PIXEL[str(image.format)]
    if needed > MAX_DECODE_BYTES:
        raise InputError(
            "too_many_pixels",
            f"Decoding this {image.width} by {image.height} {image.format} image would take more than "
            f"the limit of {MAX_DECODE_BYTES >> 20} MiB.",
        )
    return _one_large_image if needed > _LARGE_BYTES else nullcontext()


def _reduced_rgb(image: Image.Image, data: bytes, min_area: float) -> Image.Image:
    if isinstance(image, JpegImageFile):
        image = load_jpeg(image, data, _spare_factor(image, min_area))
    image.load()
    factor = _spare_factor(image, min_area)
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.reduce(factor) if factor > 1 else image
    # Strip by strip, so that converting makes no second copy at full size.
    deep = image.mode.startswith(("I", "F"))
    reduced = Image.new("F" if deep else "RGB", (-(-image.width // factor), -(-image.height // factor)))
    rows = factor * max(1, _STRIP_PIXELS // (image.width * factor))
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        strip = Image.fromarray(np.asarray(strip, np.float32)) if deep else _on_neutral_ground(strip)
        reduced.paste(strip.reduce(factor), (0, top // factor))
    return _eight_bit(reduced) if deep else reduced


def _on_neutral_ground(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    ground, layer = Image.new("RGB", image.size, _GROUND), image.convert("RGBA")
    ground.paste(layer, mask=layer)
    return ground


def _eight_bit(grey: Image.Image) -> Image.Image:
    """White is the top of the narrowest usual range that holds the values: scanners put 12 bits in 16."""
    values = np.nan_to_num(np.asarray(grey), posinf=0).clip(min=0)
    peak = float(values.max())
    white = next((level for level in _WHITE_LEVELS if peak <= level), peak)
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8)).convert("RGB")
