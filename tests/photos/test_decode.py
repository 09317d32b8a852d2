import random
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from personrec.errors import InputError
from personrec.photos.decode import decode
from tests.photos.pictures import difference, encoded, failure_of, noise, scene, stored_as

KINDS = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "GIF", "BMP"]


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *((kind, "RGB", {}) for kind in KINDS),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "L", {}),
        ("MPO", "RGB", {"save_all": True, "append_images": [noise()]}),
        ("GIF", "RGB", {"save_all": True, "append_images": [noise(96, 64)]}),
        ("PNG", "P", {}),
        ("PNG", "1", {}),
        ("TIFF", "CMYK", {"compression": "tiff_lzw"}),
        ("TIFF", "RGB", {"big_tiff": True}),
    ],
)
def test_ordinary_files_keep_their_colours(kind, mode, options):
    image = scene().convert(mode)
    photo = decode(encoded(image, kind, **options), 600)
    assert photo.pixels.dtype == np.uint8
    assert difference(photo.pixels, image.convert("RGB")) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(kind, orientation):
    photo = decode(stored_as(orientation, scene(), kind), 32)
    assert (photo.width, photo.height) == (96, 64)
    assert difference(photo.pixels, scene().reduce(2)) < 4


@pytest.mark.parametrize("kind", ["JPEG", "BMP"])
@pytest.mark.parametrize("size", [(400, 300), (799, 601), (1000, 750), (1500, 1100), (4000, 200), (90, 3000)])
def test_reduction_keeps_one_to_four_times_the_area(kind, size):
    photo = decode(encoded(Image.new("RGB", size), kind), 60)
    rows, columns, _ = photo.pixels.shape
    assert 0.88 <= rows * columns / (60 * 80) < 4
    assert columns / rows == pytest.approx(size[0] / size[1], rel=0.1)
    assert (photo.width, photo.height) == size


def test_strips_join_without_seams():
    image = noise(1501, 1000).convert("L")
    assert difference(decode(encoded(image, "BMP"), 350).pixels, image.reduce(3).convert("RGB")) == 0


@pytest.mark.parametrize(
    ("kind", "dtype", "white"),
    [("PNG", "<u2", 65535), ("TIFF", ">u2", 65535), ("TIFF", "<u2", 4095), ("TIFF", "<f4", 1)],
)
def test_deep_greys_are_scaled_not_clipped(kind, dtype, white):
    ramp = np.tile(np.linspace(0, 0.8, 64), (8, 1))
    photo = decode(encoded(Image.fromarray((ramp * white).astype(dtype)), kind), 600)
    assert difference(photo.pixels[..., 1], ramp * 255) < 0.6


@pytest.mark.parametrize(
    ("kind", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("WEBP", "RGBA"), ("GIF", "RGBA")]
)
def test_transparency_becomes_mid_grey(kind, mode):
    image = Image.new("RGBA", (32, 32), (255, 0, 0, 0))
    image.paste("white", (0, 0, 16, 32))
    pixels = decode(encoded(image.convert(mode), kind, lossless=True), 600).pixels
    assert pixels[0, [0, -1]].tolist() == [[255] * 3, [128] * 3]


def test_a_motion_photo_is_its_still():
    video = b"\0\0\0\x18ftypmp42" + random.Random(0).randbytes(50_000) + bytes(8)
    assert difference(decode(encoded(scene()) + video, 600).pixels, scene()) < 4


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("zero_filled", [False, True])
def test_a_cut_jpeg_is_used_only_if_most_is_there(progressive, zero_filled):
    whole = encoded(noise(), progressive=progressive)

    def cut(share):
        return whole[: int(len(whole) * share)].ljust(len(whole) * zero_filled, b"\0")

    assert difference(decode(cut(0.95), 600).pixels[:200], decode(whole, 600).pixels[:200]) < 6
    assert failure_of(decode, cut(0.1), 600).reason == "damaged_image"


def test_a_jpeg_of_endless_scans_is_refused():
    whole = encoded(scene(), progressive=True)
    last_scan = whole[whole.rindex(b"\xff\xda") : -2]
    assert "scans" in failure_of(decode, whole[:-2] + last_scan * 200 + b"\xff\xd9", 600).message


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not_an_image"),
        (b"<html>Not found</html>", "not_an_image"),
        (b"BMW sales figures for the year", "not_an_image"),
        (encoded(scene(), "EPS"), "not_an_image"),
        (encoded(scene(), "PPM"), "not_an_image"),
        (b"\xff\xd8\xff\xe0 and no more", "damaged_image"),
        (encoded(noise(), "PNG")[:5000], "damaged_image"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "damaged_image"),
        (b"\0\0\0\x18ftypisom\0\0\0\0isommp42", "video"),
        (b"\0\0\0\x14ftypqt  \0\0\0\0qt  ", "video"),
        (b"\x1a\x45\xdf\xa3\x9f\x42\x86\x81", "video"),
        (b"RIFF\0\0\0\0AVI LIST", "video"),
        (b"II*\0\x10\0\0\0CR\x02\0", "raw_image"),
        (b"\0\0\0\x18ftypcrx \0\0\0\x01", "raw_image"),
        (b"FUJIFILMCCD-RAW 0201", "raw_image"),
        (encoded(scene(), "TIFF", tiffinfo={Base.DNGVersion: b"\1\4\0\0"}), "raw_image"),
        (encoded(scene(), "TIFF", tiffinfo={Base.NewSubfileType: 1, Base.SubIFDs: 8}), "raw_image"),
        (encoded(Image.new("1", (70_000, 1)), "PNG"), "too_many_pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_photo_has_its_reason(data, reason):
    failure = failure_of(decode, data, 600)
    assert (failure.reason, failure.retryable) == (reason, False)


@pytest.mark.parametrize(
    ("date", "subseconds", "offset", "expected"),
    [
        ("2026:07:04 15:00:01", "", "", "2026-07-04T15:00:01"),
        ("2026:07:04 15:00:01", "05 ", "-03:30", "2026-07-04T15:00:01.050000-03:30"),
        ("2026-07-04T15:00:01\0", "   ", "   :  ", "2026-07-04T15:00:01"),
        ("2026:07:04 15:00", "x", "+99:00", "2026-07-04T15:00:00"),
        ("0000:00:00 00:00:00", "", "+01:00", None),
        ("    :  :     :  :  ", "", "", None),
        ("2026:02:30 15:00:01", "", "", None),
        ("0001:01:01 00:00:01", "", "+01:00", None),
        ("1970:01:01 00:00:00", "", "", None),
    ],
)
def test_capture_time(date, subseconds, offset, expected):
    exif = Image.Exif()
    exif[Base.DateTime] = "2027:01:01 12:00:00"
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: date,
        Base.SubsecTimeOriginal: subseconds,
        Base.OffsetTimeOriginal: offset,
    }
    taken_at = decode(encoded(scene(), exif=exif), 600).taken_at
    assert (taken_at and taken_at.isoformat()) == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"Exif\0\0rubbish!", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"])
def test_damaged_exif_does_no_harm(kind, exif):
    assert difference(decode(encoded(scene(), kind, exif=exif), 600).pixels, scene()) < 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_any_bytes_give_a_photo_or_an_input_error(kind):
    whole, chance, outcomes = stored_as(6, scene(), kind), random.Random(0), set()
    for _ in range(150):
        data = bytearray(whole[: chance.choice([None, chance.randrange(1, len(whole))])])
        for _ in range(chance.randrange(4)):
            data[chance.randrange(min(len(data), 400))] = chance.randrange(256)
        try:
            outcomes.add(decode(bytes(data), 32).pixels.shape[2])
        except InputError:
            outcomes.add("refused")
    assert outcomes == {3, "refused"}


def test_jpeg_needs_only_numpy_and_pillow():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pydantic", "obstore", "pi_heif", "lxml", "httpx"]))
from personrec.photos.decode import decode
assert decode(sys.stdin.buffer.read(), 600).width == 96
"""
    subprocess.run([sys.executable, "-c", script], input=encoded(scene(), xmp=b"<x/>"), check=True)
