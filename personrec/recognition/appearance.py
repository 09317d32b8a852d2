"""How alike an occasion's people look, without its light. Every matrix is (rows, rows)."""

from collections.abc import Mapping

import numpy as np
from scipy.linalg.lapack import sgesv  # NumPy's own solver works in double precision.

from personrec.arrays import Floats
from personrec.vision.instances import STRIPES, TEXTURE_DIMENSIONS

LIGHT_SHARPNESS = 6.0
"""How quickly two instances stop sharing their light as their surroundings differ."""
USUAL_LIKENESS = 0.25
"""How alike two people at one place look, assumed until an occasion's own photos tell."""
TEXTURE_WEIGHTS = np.array([1, 1.2, 1.3, 1.3, 1.2, 1, 0.9, 0.8, 0.7, 0.7], dtype=np.float32)
"""The texture of legs is mostly their stride."""
OWN_SHARE = 0.1
MEAN_SHRINKAGE = 0.3
METRIC_RIDGE = 2.0


class Appearance:
    def __init__(self, cues: Mapping[str, Floats], together: Floats) -> None:
        """`together` is 1 for two people of one photo."""
        stripes = cues["body"].reshape(len(together), STRIPES, -1)
        self.seen = stripes.any(axis=2).astype(np.float32)
        self._parts = {
            "texture": stripes[..., :TEXTURE_DIMENSIONS] * TEXTURE_WEIGHTS[:, None],
            "colour": stripes[..., TEXTURE_DIMENSIONS:],
        }
        self.plain = {name: self._cosines(part) for name, part in self._parts.items()}
        self.surroundings: Floats = cues["surroundings"] @ cues["surroundings"].T
        self._same_light = np.exp(LIGHT_SHARPNESS * (self.surroundings - 1))
        self._together = together

    def likeness(self, chances: Floats | None) -> dict[str, Floats]:
        """Cosines of texture and of colour, less the mean of other people in the same light.

        `chances` tells who is probably one person. Without it, the mean is removed only as far as people in
        one photo resemble each other, since with one or two people it is mostly their own looks.
        """
        if chances is None:
            plain = (self.plain["texture"] + self.plain["colour"]) / 2
            common = ((plain * self._together).sum() + 2 * USUAL_LIKENESS) / (self._together.sum() + 2)
            share = 1 - np.sqrt(1 - np.clip(common / max(plain.mean(), 1e-3), 0, 0.99))
            weights = share * self._same_light / self._same_light.sum(axis=1, keepdims=True)
        else:
            weights = self._same_light * (1 - (1 - OWN_SHARE) * chances) / chances.sum(axis=1)
            weights /= weights.sum(axis=1, keepdims=True) + MEAN_SHRINKAGE
        # A stripe's mean is over those who show it.
        scales = self.seen * weights.sum(axis=1, keepdims=True) / np.maximum(weights @ self.seen, 1e-6)
        return {
            name: self._cosines(part - np.tensordot(weights, part, 1) * scales[..., None])
            for name, part in self._parts.items()
        }

    def _cosines(self, stripes: Floats) -> Floats:
        """Over the stripes that both show, so that a photo cut at the waist compares with a whole one."""
        flat = stripes.reshape(len(stripes), -1)
        energy = np.einsum("isd,isd->is", stripes, stripes) @ self.seen.T
        cosines: Floats = flat @ flat.T / np.sqrt(np.maximum(energy * energy.T, 1e-9))
        return cosines


def learn_metric(likeness: Floats, chances: Floats) -> Floats:
    """Cosines in which the ways that one person's sightings differ count for less."""
    identity = np.eye(len(chances), dtype=np.float32)
    deviations = identity - chances / chances.sum(axis=1, keepdims=True)
    spread = deviations @ likeness
    return normalised(likeness - spread.T @ sgesv(spread @ deviations.T + METRIC_RIDGE * identity, spread)[2])


def normalised(products: Floats) -> Floats:
    """Inner products as cosines."""
    scales = 1 / np.sqrt(np.maximum(products.diagonal(), 1e-4))
    cosines: Floats = (products * scales * scales[:, None]).clip(-1, 1)
    return cosines
