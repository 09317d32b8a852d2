"""Keeps a user's index, labels and predictions in step with their photos and facts."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from personrec.columns import KEY, with_keys
from personrec.library.facts import feedback, is_trashed
from personrec.library.identities import comparable
from personrec.library.people import Aliases
from personrec.library.policy import Policy
from personrec.library.state import PredictionRow, State, User, digest
from personrec.models.calibration import committed, threshold_for
from personrec.recognition.features import IndexRow, LabelRow, PhotoFeatures, checksum
from personrec.recognition.gallery import Gallery
from personrec.recognition.links import LinkCache, Linker
from personrec.recognition.predictions import Recognised
from personrec.recognition.recogniser import update
from personrec.recognition.retraining import retrain
from personrec.vision.instances import Instances

SETTLED_AT_ONCE = 3_000
"""Instances. Settling so few in every commit costs less than a second commit later."""


@dataclass(frozen=True, slots=True)
class Retrained:
    user: User
    """As when it began."""
    recognised: Recognised
    new_links: LinkCache
    used_links: LinkCache


class Predictor:
    def __init__(self, state: State, policy: Policy, gallery: Gallery | None) -> None:
        """`gallery` is the state's, where it is at hand."""
        self._state, self._policy, self.gallery = state, policy, gallery
        self._updates = 0

    def update(
        self,
        photo_ids: Collection[str],
        with_feedback: Collection[str] = (),
        retrained: Recognised | None = None,
        settle: bool = False,
    ) -> None:
        """Name these photos anew, and all that they bear on: all, with `settle` or if they are few."""
        state, before, stored = self._state, self._current(), self._state.predictions.arrow()
        for name in ("uploads", "detections", "facts", "index", "labels"):
            state.tables[name].load(photo_ids)
        changed, checksums = self.describe(photo_ids)
        restated = self._restate(photo_ids, checksums)
        if not (changed or restated or retrained or settle):
            return
        linker, user = self._linker(), state.user
        if not retrained and (settle or len(linker.gallery) <= SETTLED_AT_ONCE):
            retrained = Recognised(linker.gallery, retrain(linker, self._threshold))
            self._keep_links(linker.used)
            state.user = replace(
                user, unsettled_photos=0, unsettled_feedback=0, retrainings=user.retrainings + 1
            )
        elif changed:
            state.user = replace(
                user,
                unsettled_photos=user.unsettled_photos + len(changed.difference(with_feedback)),
                unsettled_feedback=user.unsettled_feedback + len(changed.intersection(with_feedback)),
            )

        self._updates += 1
        seed = digest(user.user_id, state.revision, self._updates)
        found = update(before, stored, linker, self._threshold, seed, restated, retrained)
        state.groups.update(found.merged_groups)
        earlier = with_keys(stored.select([KEY, "revision", "checksum"]), list(found.predictions)).to_pylist()
        known = {row[KEY]: row for row in earlier}
        for photo_id, predictions in found.predictions.items():
            revision = state.revision + 1 if photo_id in found.news else known[photo_id]["revision"]
            own = checksums[photo_id] if photo_id in checksums else known[photo_id]["checksum"]
            state.predictions[photo_id] = PredictionRow(revision, own, predictions)

    def describe(self, photo_ids: Iterable[str]) -> tuple[set[str], dict[str, int]]:
        """Write these photos' index and label rows. Returns the photos whose rows have changed, and for
        those that are shown a checksum of their record apart from its predictions."""
        state, changed, checksums, added = self._state, set(), {}, 0
        vars(self).pop("_aliases", None)
        for photo_id in photo_ids:
            index, labels = state.index.get(photo_id), None
            if photo_id not in state.detections:
                index = None
            elif state.detections.is_changed(photo_id):
                metadata = state.detections[photo_id].metadata
                index = IndexRow.of(metadata.instance_ids, self._comparable(photo_id), metadata.dormant_ids)
            if index and not is_trashed(state, photo_id):
                labels = LabelRow.of(self._features(photo_id), partial(self._comparable, photo_id))
                checksums[photo_id] = self._checksum(photo_id, labels)
            added += (index is not None) - (photo_id in state.index)
            if state.index.assign(photo_id, index) | state.labels.assign(photo_id, labels):
                changed.add(photo_id)
        if changed:
            self.gallery, state.user = None, replace(state.user, photos=state.user.photos + added)
        return changed, checksums

    def retrain(self, new_links: LinkCache | None = None) -> Retrained:
        """It changes nothing. Links that it had to compute go into `new_links`, and serve another try."""
        new_links = new_links or LinkCache({}, {})
        cache = LinkCache(*map(ChainMap, new_links, (each.load() for each in self._state.links)))
        linker = self._linker(cache)
        recognised = Recognised(linker.gallery, retrain(linker, self._threshold))
        return Retrained(self._state.user, recognised, new_links, linker.used)

    def adopt(self, retrained: Retrained) -> None:
        """Take a retraining's names, unless another retraining, an upgrade or an erasure came first."""
        state, then, now = self._state, retrained.user, self._state.user
        if any(
            getattr(then, name) != getattr(now, name)
            for name in ("retrainings", "cue_versions", "erasure_watermark")
        ):
            return
        present = set(self._current().checksums.tolist())
        for table, new in zip(state.links, retrained.new_links, strict=True):
            table.update({key: row for key, row in new.items() if present.issuperset(row.photos)})
        self._keep_links(retrained.used_links)
        self.update((), retrained=retrained.recognised)
        state.user = replace(
            now,
            unsettled_photos=now.unsettled_photos - then.unsettled_photos,
            unsettled_feedback=now.unsettled_feedback - then.unsettled_feedback,
            retrainings=now.retrainings + 1,
        )

    def _restate(self, photo_ids: Collection[str], checksums: Mapping[str, int]) -> list[str]:
        """Write tombstones for those of the photos that have gone. Returns the photos that get a record
        whatever their predictions."""
        state, rows = self._state, self._state.predictions.load(photo_ids)
        for photo_id in set(photo_ids).difference(checksums):
            if photo_id in state.uploads:
                has_gone = photo_id not in rows or rows[photo_id].checksum is not None
            else:
                has_gone = photo_id in state.uploads.changes
            if has_gone:
                state.predictions[photo_id] = PredictionRow(state.revision + 1)
        # A record that is not sent yet has no confidence to hold steady.
        unsent = (
            key
            for key, row in state.predictions.changes.items()
            if row and row.checksum is not None and row.revision > state.revision
        )
        return [
            *unsent,
            *(key for key, each in checksums.items() if key not in rows or rows[key].checksum != each),
        ]

    def _keep_links(self, used: LinkCache) -> None:
        for table, kept in zip(self._state.links, used, strict=True):
            for key in set(table).difference(kept):
                del table[key]

    def _linker(self, cache: LinkCache | None = None) -> Linker:
        return Linker(
            self._current(), self._state.detections.cues.peek, cache or LinkCache(*self._state.links)
        )

    @property
    def _threshold(self) -> float:
        return threshold_for(self._policy.target_precision)

    @cached_property
    def _aliases(self) -> Aliases:
        return Aliases(self._state)

    def _current(self) -> Gallery:
        state = self._state
        calibration = self._policy.calibration(state.user.cue_versions)
        if self.gallery is None or self.gallery.calibration is not calibration:
            labels = state.labels.arrow()
            is_empty = not len(labels) and calibration is committed()
            self.gallery = _no_photos() if is_empty else Gallery(labels, state.index.arrow(), calibration)
        return self.gallery

    def _comparable(self, photo_id: str) -> Instances:
        found = self._state.detections.with_cues(photo_id)
        return comparable(found.present, found.metadata.cue_versions, self._state.user.cue_versions)

    def _features(self, photo_id: str) -> PhotoFeatures:
        state = self._state
        upload, found, facts = (
            state.uploads[photo_id],
            state.detections[photo_id],
            state.facts.get(photo_id, ()),
        )
        metadata, taken_at_s, utc_offset_s = found.metadata, upload.taken_at_s, upload.utc_offset_s
        if taken_at_s is None:
            taken_at_s, utc_offset_s = metadata.exif_taken_at_s, metadata.exif_utc_offset_s
        elif utc_offset_s == 0:  # The platform has converted it to UTC; the file may still know its zone.
            utc_offset_s = metadata.exif_utc_offset_s or 0
        said = feedback(facts, upload, found, lambda name: self._aliases.resolve(name))
        return PhotoFeatures(
            metadata.instance_ids, found.present, said, taken_at_s, upload.album_id, utc_offset_s
        )

    def _checksum(self, photo_id: str, labels: LabelRow) -> int:
        found, version = self._state.detections[photo_id], self._state.uploads[photo_id].version
        metadata = found.metadata
        failure = metadata.failure and metadata.failure.reason
        shown = digest(
            version,
            metadata.width,
            metadata.height,
            failure,
            metadata.instance_ids,
            labels.tags,
            labels.ignored,
        )
        return checksum(shown.encode() + found.present.xyxy.tobytes())


@cache
def _no_photos() -> Gallery:
    return Gallery.of({}, committed())
