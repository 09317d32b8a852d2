"""Photos and crops as JPEG, upright and without metadata. They are kept in memory only."""

import io
import threading
from typing import Literal

from cachetools import LRUCache, cached
from PIL import Image

from personrec.contract.records import Box
from personrec.photos.decode import decode
from personrec.photos.source import PhotoSource

Size = Literal["small", "large"]
_SIDES_PX = {"small": 512, "large": 1800}
_CROP_PX = 256
_CROP_HEADS = 1.5
_CACHE_BYTES = 48 << 20


class Pictures:
    """Of one user. Thread-safe; raises InputError for a photo that cannot be read."""

    def __init__(self, source: PhotoSource, user_id: str) -> None:
        self._source = source
        self._user_id = user_id
        self.jpeg = cached(LRUCache(_CACHE_BYTES, len), lock=threading.Lock())(self._render)

    def _render(self, uri: str, size: Size, head: Box | None) -> bytes:
        side_px = _CROP_PX if head else _SIDES_PX[size]
        share = max(head[2] - head[0], head[3] - head[1], 1e-3) * _CROP_HEADS if head else 1.5
        content = self._source.fetch(self._user_id, uri)
        image = Image.fromarray(decode(content, min(round(side_px / share), _SIDES_PX["large"])).pixels)
        if head:
            image = image.crop(_square_around(head, *image.size))
        image.thumbnail((side_px, side_px))
        image.save(out := io.BytesIO(), "JPEG", quality=85)
        return out.getvalue()


def _square_around(head: Box, width: int, height: int) -> tuple[int, int, int, int]:
    """Moved, rather than cut, where it would leave the photo."""
    x1, y1, x2, y2 = (edge * length for edge, length in zip(head, (width, height) * 2, strict=True))
    side = min(round(max(x2 - x1, y2 - y1, 1) * _CROP_HEADS), width, height)
    left = min(max(round((x1 + x2 - side) / 2), 0), width - side)
    top = min(max(round((y1 + y2 - side) / 2), 0), height - side)
    return left, top, left + side, top + side
