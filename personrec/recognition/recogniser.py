"""From stored predictions and a changed library to the predictions that must be stored again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from personrec.arrays import Mask
from personrec.columns import positions
from personrec.models.calibration import DEFAULT_TARGET_PRECISION, Calibration, committed, threshold_for
from personrec.recognition.features import PhotoFeatures
from personrec.recognition.gallery import Gallery, cues_of
from personrec.recognition.groups import name_groups
from personrec.recognition.keyed import pair_key
from personrec.recognition.links import Linker
from personrec.recognition.predictions import Prediction, Predictions, Recognised
from personrec.recognition.refresh import refresh, rows_before
from personrec.recognition.retraining import retrain

CONFIDENCE_STEP = 0.05
"""A smaller change is not worth a record."""


@dataclass(frozen=True, slots=True)
class Update:
    predictions: Mapping[str, tuple[Prediction, ...]]
    """Of the photos where any has changed."""
    news: Collection[str]
    """Those of the photos whose change is worth a record."""
    merged_groups: Mapping[str, str]
    """Each group id that has ended, to the id that took its members."""


def update(
    before: Gallery,
    stored: pa.Table,
    linker: Linker,
    threshold: float,
    seed: str,
    restated: Collection[str] = (),
    retrained: Recognised | None = None,
) -> Update:
    """Bring the predictions `stored` for one gallery in step with the linker's.

    `restated` photos get a record whatever their predictions. A retraining may be of any earlier gallery:
    what has changed since goes through the quick path, so that a late one never undoes newer events.
    """
    gallery = linker.gallery
    earlier, earlier_ids = Predictions.read(before, stored)
    source = rows_before(before, gallery)
    old = earlier.moved(before, gallery, source)
    if not retrained:
        new = refresh(Recognised(before, earlier), old[np.arange(len(old))], source, linker, threshold)
    elif retrained.gallery is gallery:
        new = retrained.predictions
    else:
        source = rows_before(retrained.gallery, gallery)
        new = refresh(
            retrained,
            retrained.predictions.moved(retrained.gallery, gallery, source),
            source,
            linker,
            threshold,
        )
    groups, group_ids, merged = name_groups(gallery, new.group, old.group, earlier_ids, seed)
    new = replace(new, group=groups)

    is_news, is_changed = np.zeros((2, len(gallery.photo_ids)), dtype=bool)
    is_news[positions(pa.array(restated, pa.string()), gallery.photo_ids)] = True
    is_news[gallery.photo[_is_news(gallery, old, new)]] = True
    differs = (old.witness != new.witness) | (old.evidence != new.evidence)
    differs[
        np.nonzero(
            (old.alternatives != new.alternatives) | (abs(old.chances - new.chances) >= CONFIDENCE_STEP)
        )[0]
    ] = True
    is_changed[gallery.photo[differs]] = True
    # The stored confidence stays the one that was sent, so that small steps cannot add up unseen.
    new = replace(new, confidence=np.where(is_news[gallery.photo], new.confidence, old.confidence))
    photos = np.flatnonzero(is_news | is_changed)
    news = set(gallery.photo_ids.filter(is_news).to_pylist())
    return Update(
        _by_photo(gallery, photos, new.write(gallery, gallery.rows_of(photos)[1], group_ids)), news, merged
    )


def settle(
    photos: Mapping[str, PhotoFeatures],
    calibration: Calibration | None = None,
    target_precision: float = DEFAULT_TARGET_PRECISION,
) -> dict[str, tuple[Prediction, ...]]:
    """The settled predictions for photos that are held in memory."""
    gallery = Gallery.of(photos, calibration or committed())
    found = retrain(Linker(gallery, cues_of(photos)), threshold_for(target_precision))
    groups, group_ids, _ = name_groups(gallery, found.group, 0 * found.group, [""], "")
    predictions = replace(found, group=groups).write(gallery, np.arange(len(gallery)), group_ids)
    return _by_photo(gallery, np.arange(len(photos)), predictions)


def _is_news(gallery: Gallery, old: Predictions, new: Predictions) -> Mask:
    """Where a name, a group or a confidence has changed, or a name on offer is rejected or forgotten."""
    is_news: Mask = (old.person != new.person) | (old.group != new.group)
    is_news |= abs(old.confidence - new.confidence) >= CONFIDENCE_STEP
    rows, places = np.nonzero(old.alternatives)
    offered = old.alternatives[rows, places]
    is_news[rows[(offered < 0) | np.isin(pair_key(rows, offered), gallery.rejections)]] = True
    return is_news


def _by_photo(
    gallery: Gallery, photos: np.ndarray, rows: list[Prediction]
) -> dict[str, tuple[Prediction, ...]]:
    remaining, sizes = iter(rows), np.diff(gallery.starts)[photos].tolist()
    photo_ids = gallery.photo_ids.take(photos).to_pylist()
    return {key: tuple(islice(remaining, size)) for key, size in zip(photo_ids, sizes, strict=True)}
