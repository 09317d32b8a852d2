"""Files from real cameras and other programs' encoders."""

import numpy as np
import pytest

from personrec.photos.decode import decode
from personrec.photos.formats import is_photo_name
from tests.photos.pictures import difference, failure_of


@pytest.fixture
def formats(shared_photos):
    return shared_photos / "formats"


def test_every_sample_decodes(formats):
    paths = [path for folder in ("camera", "pillow") for path in (formats / folder).rglob("*.*")]
    assert len(paths) > 40
    for path in paths:
        assert is_photo_name(path.name)
        if path.name == "ultrahdr.jpg":  # It ends where its pixels should begin.
            assert failure_of(decode, path.read_bytes(), 600).reason == "damaged_image"
        else:
            assert decode(path.read_bytes(), 600).pixels.max() > 50, path


@pytest.mark.parametrize(
    "pattern", ["orientation/*.jpg", "pillow/avif/rot*.avif", "pillow/hopper_orientation_*"]
)
def test_all_orientations_give_the_same_picture(formats, pattern):
    first, *others = (decode(path.read_bytes(), 200).pixels for path in sorted(formats.glob(pattern)))
    assert len(others) >= 7
    assert max(difference(pixels, first) for pixels in others) < 12  # Each has its own caption.


def test_heic_is_turned_once(formats):
    photo = decode((formats / "heif/arrow.heic").read_bytes(), 200)
    assert (photo.width, photo.height) == (3024, 4032)
    assert photo.taken_at.isoformat() == "2018-07-31T14:52:07.557000"
    ink = photo.pixels[..., 1] < 0.6 * np.median(photo.pixels[..., 1])
    spans = [np.ptp(np.flatnonzero(row)) for row in ink if row.any()]
    assert np.argmax(spans) < 0.6 * len(spans) and spans[5] < spans[-5]  # The arrow points up.
