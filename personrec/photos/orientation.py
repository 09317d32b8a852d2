"""EXIF's eight orientations, for pixels and for boxes."""

from enum import IntEnum

from PIL import Image

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2, as fractions."""


class Orientation(IntEnum):
    """The values are EXIF's. Each name is Pillow's for the step that makes such a photo upright."""

    UPRIGHT = 1
    FLIP_LEFT_RIGHT = 2
    ROTATE_180 = 3
    FLIP_TOP_BOTTOM = 4
    TRANSPOSE = 5
    ROTATE_270 = 6
    TRANSVERSE = 7
    ROTATE_90 = 8

    @property
    def inverse(self) -> "Orientation":
        return Orientation({6: 8, 8: 6}.get(self, self))

    def turn_image(self, image: Image.Image) -> Image.Image:
        return image if self is Orientation.UPRIGHT else image.transpose(Image.Transpose[self.name])

    def turn_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self >= 5 else size

    def turn_box(self, xyxy: Box) -> Box:
        x1, y1, x2, y2 = xyxy
        if self >= 5:
            x1, y1, x2, y2 = y1, x1, y2, x2
        if self in (2, 3, 6, 7):
            x1, x2 = 1 - x2, 1 - x1
        if self in (3, 4, 7, 8):
            y1, y2 = 1 - y2, 1 - y1
        return x1, y1, x2, y2
