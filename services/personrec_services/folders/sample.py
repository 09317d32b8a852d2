"""A made-up album, from photos that scikit-image and Matplotlib ship.

Eileen Collins is by NASA and Grace Hopper by the US Navy, both in the public domain. The man with
the camera (Lav Varshney), the coffee (Rachel Michetti) and the textures (CC0Textures) are CC0.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

_PARTY = datetime(2026, 7, 4, 15, 0, tzinfo=UTC)
_SIZE = (1200, 800)


def make_sample(folder: Path) -> tuple[Path, Path]:
    """Returns the album and the folder of examples. Files that exist are left as they are."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".complete").exists():
            for name, (minutes, image) in _photos().items():
                _save(image, folder / name, _PARTY + timedelta(minutes=minutes))
            (folder / ".complete").touch()
    return folder / "album", folder / "known"


def portraits() -> dict[str, Image.Image]:
    from matplotlib.cbook import get_sample_data
    from skimage import data

    return {
        "Eileen": Image.fromarray(data.astronaut()).crop((10, 0, 420, 512)),
        "Grace": Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False))).convert("RGB"),
        "stranger": Image.fromarray(data.camera()).convert("RGB").crop((0, 30, 400, 512)),
    }


def _photos() -> dict[str, tuple[int, Image.Image]]:
    from skimage import data

    eileen, grace, stranger = portraits().values()
    lawn = ImageOps.colorize(Image.fromarray(data.grass()), "darkgreen", "palegreen")
    wall = ImageOps.colorize(Image.fromarray(data.brick()), "sienna", "wheat")
    hidden = eileen.copy()
    pen = ImageDraw.Draw(hidden)
    pen.line((215, 180, 235, 330), "white", 2)
    pen.ellipse((155, 55, 275, 195), "gold")
    return {
        "known/Eileen/portrait.jpg": (0, eileen),
        "known/Grace/portrait.jpg": (1, grace),
        "album/1-arriving.jpg": (3, _scene(wall, ImageOps.mirror(grace), eileen)),
        "album/2-on-the-lawn.jpg": (
            6,
            _scene(lawn, ImageEnhance.Brightness(ImageOps.mirror(eileen)).enhance(1.15)),
        ),
        "album/3-face-behind-a-balloon.jpg": (8, _scene(lawn, hidden, grace)),
        "album/4-a-stranger.jpg": (11, _scene(wall, stranger, ImageEnhance.Color(grace).enhance(0.8))),
        "album/5-coffee.jpg": (15, Image.fromarray(data.coffee())),
    }


def _scene(ground: Image.Image, *people: Image.Image) -> Image.Image:
    scene = ground.resize(_SIZE).filter(ImageFilter.GaussianBlur(4))
    for place, person in enumerate(people):
        scaled = ImageOps.contain(person, (540, 620 - 40 * place))
        centre = _SIZE[0] * (2 * place + 1) // (2 * len(people))
        scene.paste(scaled, (centre - scaled.width // 2, _SIZE[1] - scaled.height))
    return scene


def _save(image: Image.Image, path: Path, taken_at: datetime) -> None:
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken_at:%Y:%m:%d %H:%M:%S}"
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=90, exif=exif)
