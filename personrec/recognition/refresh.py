"""The quick path: after a change, name again only the instances that it bears on."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from personrec.arrays import Mask, Rows
from personrec.columns import positions
from personrec.recognition.gallery import Gallery
from personrec.recognition.groups import join_groups, recurring
from personrec.recognition.links import NEIGHBOURS, NO_LINKS, Linker, Links
from personrec.recognition.predictions import Predictions, Recognised
from personrec.recognition.propagation import Propagation
from personrec.recognition.retraining import one_thread

FEEDBACK_REACH = 2048
"""How many instances one batch of feedback looks at first; its effect then spreads from them."""
SPREAD_LOG_ODDS = 0.0


def rows_before(before: Gallery, after: Gallery) -> Rows:
    """The row that each instance had in the earlier gallery, or -1."""
    photo = positions(pa.array(after.checksums), pa.array(before.checksums))
    source: Rows = np.arange(len(after)) + (before.starts[photo] - after.starts[:-1])[after.photo]
    # A photo that was read again may keep some of its instances.
    new, gone = (
        np.flatnonzero(photo[after.photo] < 0),
        np.flatnonzero(~np.isin(before.checksums, after.checksums)[before.photo]),
    )
    source[new] = (
        np.append(gone, -1)[positions(after.instance_ids.take(new), before.instance_ids.take(gone))]
        if len(gone)
        else -1
    )
    return source


def refresh(
    past: Recognised, predictions: Predictions, source: Rows, linker: Linker, threshold: float
) -> Predictions:
    """Bring predictions up to date that were moved to the linker's gallery, from its rows `source` before."""
    (before, earlier), gallery = past, linker.gallery
    was_said = np.append(before.feedback, 0)[source]
    changed = (np.append(before.content, 0)[source] != gallery.content) | (was_said != gallery.feedback)
    linker.changed = changed
    unchanged = np.zeros(len(before), dtype=bool)
    unchanged[source[~changed]] = True

    doubted = changed | (np.isin(gallery.photo, gallery.photo[changed]) & gallery.is_open)
    doubted |= (predictions.person != 0) & (predictions.witness < 0)
    if len(before.people) > 1:
        doubted |= _rest_on_lost_tags(
            gallery, predictions, {before.people[tag] for tag in np.unique(before.tag[~unchanged])}
        )
    with one_thread(gallery):
        corrected = np.flatnonzero(changed & ((was_said != 0) | (gallery.feedback != 0)) & ~gallery.ignored)
        doubted[_reached_by(linker, predictions, corrected)] = True
        doubted = predictions.with_dependents(doubted)
        groups, closed = predictions.group.copy(), np.flatnonzero(doubted & ~gallery.is_open)
        predictions[closed] = Predictions.empty(len(closed))
        links = _spread(linker, predictions, doubted, threshold)

        is_unnamed = gallery.is_open & (predictions.person == 0)
        shaken = np.isin(groups, np.append(earlier.group[~unchanged], groups[~is_unnamed])) & (groups != 0)
        joined = join_groups(gallery, groups * is_unnamed, is_unnamed, links)
        return replace(predictions, group=recurring(linker, joined, shaken | (joined != groups)))


def _rest_on_lost_tags(gallery: Gallery, predictions: Predictions, names: set[str]) -> Mask:
    """Where somebody who has lost a tag is suggested or offered.

    One tag hardly moves a person with very many photos, and the next retraining follows soon.
    """
    losers = [number for number, name in enumerate(gallery.people) if name and name in names]
    photos = np.bincount(predictions.person.clip(min=0), minlength=len(gallery.people))
    return predictions.mention(np.array([-1, *(each for each in losers if photos[each] <= FEEDBACK_REACH)]))


def _reached_by(linker: Linker, predictions: Predictions, corrected: Rows) -> Rows:
    """The look-alikes of rows with new feedback, except those that a new tag only confirms."""
    if not len(corrected):
        return corrected
    links = linker.links(corrected, max(NEIGHBOURS, FEEDBACK_REACH // len(corrected)))
    tags = linker.gallery.tag[links.row]
    return links[
        linker.gallery.is_open[links.other] & ((tags == 0) | (predictions.person[links.other] != tags))
    ].other


def _spread(linker: Linker, predictions: Predictions, doubted: Mask, threshold: float) -> Links:
    """Name these rows, then the neighbours of each that gained a name, and so on. Returns the links seen."""
    gallery, seen = linker.gallery, [NO_LINKS]
    has_gained = np.zeros(len(gallery), dtype=bool)
    while len(rows := np.flatnonzero(doubted & gallery.is_open)):
        seen.append(links := linker.links(rows))
        if len(gallery.people) == 1:
            predictions[rows] = Predictions.empty(len(rows))
            break
        found = Propagation(linker, rows, links, predictions, threshold).predictions()
        gains = np.zeros(len(gallery), dtype=bool)
        gains[rows] = (found.person != 0) & (found.person != predictions.person[rows]) & ~has_gained[rows]
        predictions[rows] = found
        has_gained |= gains
        onward = links[gains[links.row] & (links.log_odds > SPREAD_LOG_ODDS)]
        onward = onward[
            ~doubted[onward.other] & (predictions.person[onward.other] != predictions.person[onward.row])
        ]
        doubted = np.zeros(len(gallery), dtype=bool)
        doubted[onward.other] = True
        doubted = predictions.with_dependents(doubted & gallery.is_open)
    return Links.join(seen)
