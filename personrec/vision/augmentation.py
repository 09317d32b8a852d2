"""Random copies of a person, in other light and before other backgrounds."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from personrec.models.crops import Pixels

# Half the width of a typical standing figure, in box widths, at each share of its height.
_OUTLINE = ([0, 0.13, 0.2, 0.55, 1], [0.18, 0.2, 0.43, 0.4, 0.33])


def augment(crop: Pixels, other: Pixels, random: np.random.Generator) -> Pixels:
    """Both crops have a body in their middle half. The second lends its surroundings."""
    rows, columns = crop.shape[:2]
    pixels: NDArray[Any] = crop / 255
    if random.random() < 0.7:
        reach = np.interp(np.linspace(0, 1, rows), *_OUTLINE)[:, None]
        figure = (16 * (reach - np.abs(np.linspace(-1, 1, columns))) + 0.5).clip(0, 1)[..., None]
        pixels = figure * pixels + (1 - figure) * np.roll(other, columns // 2, axis=1) / 255

    # The box is off a little, and the person may face the other way.
    across, down = np.exp(random.normal(0, [0.14, 0.04])) * (random.choice([-1, 1]), 1)
    warp, centre = np.array([[across, random.normal(0, 0.04)], [0, down]]), np.array([columns, rows]) / 2
    shift = centre * (1 + random.normal(0, 0.05, 2)) - warp @ centre
    pixels = cv2.warpAffine(pixels, np.c_[warp, shift], (columns, rows), borderMode=cv2.BORDER_REFLECT)

    # Saturation, white balance and exposure, gamma, haze and blur.
    grey = pixels.mean(axis=2, keepdims=True)
    pixels = grey + (pixels - grey) * random.lognormal(0, 0.3)
    pixels = (pixels * random.lognormal(0, 0.08, 3) * random.lognormal(0, 0.25)).clip(0, 1)
    pixels **= random.lognormal(0, 0.25)
    haze = 0.35 * random.random() ** 2
    pixels = (1 - haze) * pixels + haze * random.normal(0.65, 0.08, 3)
    if random.random() < 0.5:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.002, 0.011) * rows)
    return np.asarray(255 * pixels.clip(0, 1), dtype=np.uint8)
