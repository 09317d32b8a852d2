"""One user's recogniser: quick answers as photos and feedback arrive, settled ones after a retraining."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace

from personrec.recognition.answers import Answer, Subject, Update
from personrec.recognition.calibration import (
    DEFAULT_TARGET_PRECISION,
    Calibration,
    committed,
    cue_set_of,
    threshold_for,
)
from personrec.recognition.gallery import NO_FEEDBACK, Gallery, as_rows
from personrec.recognition.groups import MANY_PHOTOS, find_groups, name_groups, recurs, set_group
from personrec.recognition.links import NEIGHBOURS, Link, find_links
from personrec.recognition.naming import name_rows
from personrec.recognition.retraining import (
    Basis,
    Retrained,
    Snapshot,
    basis_of,
    one_thread,
    retrain,
    withdrawn,
)
from personrec.recognition.sheet import NO_ANSWER, Sheet
from personrec.vision.instances import Floats

__all__ = ["DEFAULT_TARGET_PRECISION", "Recogniser", "Retrained", "Snapshot", "retrain"]

FEEDBACK_REACH = 2048
"""How many neighbours one batch of feedback looks at first; its effect then spreads from them."""
SPREAD_LOG_ODDS = 0.0
TINY_LIBRARY = 32
"""Up to this many instances, BLAS starts no threads of its own accord."""


class Recogniser:
    """Instance ids must be unique within the library."""

    def __init__(
        self,
        cue_names: Collection[str],
        target_precision: float = DEFAULT_TARGET_PRECISION,
        calibration: Calibration | None = None,
    ) -> None:
        self._calibration = calibration or committed(cue_set_of(cue_names))
        self._threshold = threshold_for(target_precision)
        self._gallery = Gallery(cue_names, self._calibration.mean_face)
        self._sheet = Sheet()
        self._classifier: dict[str, Floats] = {}

    @property
    def nbytes(self) -> int:
        """Rough memory, beyond the subjects' own arrays."""
        return self._gallery.nbytes + sum(direction.nbytes for direction in self._classifier.values())

    def restore(self, subjects: Mapping[str, Subject], answers: Mapping[str, tuple[Answer, ...]]) -> None:
        """Load a stored library with its last answers, which stay suggestions."""
        self._gallery.put(subjects)
        for photo_id, subject in subjects.items():
            for instance_id, answer in zip(subject.instance_ids, answers.get(photo_id, ()), strict=False):
                if self._is_open(instance_id):
                    self._sheet[instance_id] = answer

    def update(self, changed: Mapping[str, Subject | None], seed: str) -> Update:
        """Take new, changed or removed (None) photos, and answer for them and all that they affect."""
        gallery = self._gallery
        before = {
            photo_id: basis_of(gallery, photo_id) for photo_id in changed if photo_id in gallery.subjects
        }
        return self._refresh(gallery.put(changed), before, seed)

    def snapshot(self) -> Snapshot:
        gallery = self._gallery
        return Snapshot(dict(gallery.subjects), gallery.cue_names, self._calibration, self._threshold)

    def adopt(self, retrained: Retrained, seed: str) -> Update | None:
        """Take a retraining's answers, unless it learnt from something that has since been taken back."""
        gallery, sheet = self._gallery, self._sheet
        now = {photo_id: basis_of(gallery, photo_id) for photo_id in gallery.subjects}
        before = {
            photo_id: basis for photo_id, basis in retrained.bases.items() if basis != now.get(photo_id)
        }
        for photo_id, basis in before.items():
            if photo_id not in now or any(
                withdrawn(said, now[photo_id].feedback.get(instance_id))
                for instance_id, said in basis.feedback.items()
            ):
                return None

        self._classifier = dict(retrained.classifier)
        group_ids, merged = name_groups(retrained.groups, sheet, seed)
        group_of = {
            member: group_id
            for group_id, group in zip(group_ids, retrained.groups, strict=True)
            for member in group
        }
        touched = set()
        for photo_id, basis in now.items():
            settled = photo_id in retrained.bases
            for instance_id in basis.feedback:
                answer, group_id = retrained.answers.get(instance_id, NO_ANSWER), group_of.get(instance_id)
                if not settled and (group_id := sheet[instance_id].group_id):
                    group_id = merged.get(group_id, group_id)
                answer = replace(answer, group_id=group_id) if group_id else answer
                if answer != sheet[instance_id]:
                    sheet[instance_id] = answer
                    touched.add(photo_id)
        newer = [photo_id for photo_id in now if photo_id in before or photo_id not in retrained.bases]
        quick = self._refresh(newer, before, seed + " quick")
        merged = {ended: quick.merged_groups.get(heir, heir) for ended, heir in merged.items()}
        return Update(self._answers(touched | quick.answers.keys()), {**merged, **quick.merged_groups})

    def _refresh(self, photo_ids: list[str], before: Mapping[str, Basis], seed: str) -> Update:
        """Answer anew for photos that the gallery has just taken, given what it knew of them before."""
        gallery, sheet = self._gallery, self._sheet
        doubted, corrected = self._consequences(photo_ids, before)
        with one_thread() if len(gallery.entries) > TINY_LIBRARY else nullcontext():
            doubted |= self._reached_by(corrected)
            doubted = sheet.with_dependents(doubted)
            shaken = {group_id for each in doubted if (group_id := sheet[each].group_id) is not None}
            for instance_id in doubted:
                if not self._is_open(instance_id):
                    sheet[instance_id] = NO_ANSWER
            touched, links, left = self._spread(doubted)

        groups = find_groups(gallery, sheet, links)
        group_ids, merged = name_groups(groups, sheet, seed)
        for group_id, members in zip(group_ids, groups, strict=True):
            touched.update(set_group(sheet, members, group_id))
        for group_id in shaken | left:
            remaining = sheet.members.get(group_id, ())
            if len(remaining) < MANY_PHOTOS and not recurs(
                gallery, [gallery.row_of[each] for each in remaining]
            ):
                touched.update(set_group(sheet, remaining, None))
        others = {gallery.entries[gallery.row_of[each]].photo_id for each in touched}
        return Update(self._answers(others.union(photo_ids)), merged)

    def _consequences(self, photo_ids: list[str], before: Mapping[str, Basis]) -> tuple[set[str], list[int]]:
        """The instances whose answers are in doubt, and the rows of which something new was said."""
        gallery = self._gallery
        doubted: set[str] = set()
        corrected = []
        for photo_id in {*photo_ids, *before}:
            old = before.get(photo_id)
            same = (
                old is not None
                and photo_id in gallery.subjects
                and old.shows_same(basis_of(gallery, photo_id))
            )
            said = old.feedback if old else {}
            rows = {gallery.entries[row].instance_id: row for row in gallery.rows_of.get(photo_id, ())}
            for instance_id in {*said, *rows}:
                was = said.get(instance_id, NO_FEEDBACK)
                now = gallery.entries[rows[instance_id]].feedback if instance_id in rows else NO_FEEDBACK
                if same and was == now:
                    if now.tag is None:
                        doubted.add(instance_id)
                    continue
                doubted.add(instance_id)
                for person_id in {was.tag, now.tag, *was.rejected, *now.rejected}:
                    if person_id is not None:
                        self._classifier.pop(person_id, None)
                if was.tag is not None and not (same and was.tag == now.tag):
                    doubted |= self._sheet.mentions.get(was.tag, set())
                if instance_id in rows and not was == now == NO_FEEDBACK:
                    corrected.append(rows[instance_id])
        return doubted, sorted(corrected)

    def _reached_by(self, corrected: list[int]) -> set[str]:
        """The look-alikes of rows with new feedback, except those that a new tag only confirms."""
        if not corrected:
            return set()
        neighbours = max(NEIGHBOURS, FEEDBACK_REACH // len(corrected))
        entries = self._gallery.entries
        return {
            other
            for link in find_links(self._gallery, as_rows(corrected), self._calibration, neighbours)
            if self._is_open(other := entries[link.other].instance_id)
            and ((tag := entries[link.row].feedback.tag) is None or self._sheet[other].person_id != tag)
        }

    def _spread(self, doubted: set[str]) -> tuple[set[str], list[Link], set[str]]:
        """Name these instances, then the neighbours of each that gained a name, and so on.

        Returns the instances whose answers changed, the links seen, and the groups that lost members.
        """
        gallery, sheet = self._gallery, self._sheet
        touched: set[str] = set()
        left: set[str] = set()
        gained: set[int] = set()
        all_links: list[Link] = []
        while rows := sorted(gallery.row_of[each] for each in doubted if self._is_open(each)):
            links = find_links(gallery, as_rows(rows), self._calibration)
            all_links += links
            answers = name_rows(
                gallery, rows, links, sheet, self._classifier, self._calibration, self._threshold
            )
            sources = {}
            for instance_id, answer in answers.items():
                old, row = sheet[instance_id], gallery.row_of[instance_id]
                if answer.person_id not in (None, old.person_id) and row not in gained:
                    sources[row] = answer.person_id
                if old.group_id is not None and answer.person_id is None:
                    answer = replace(answer, group_id=old.group_id)
                elif old.group_id is not None:
                    left.add(old.group_id)
                if answer != old:
                    sheet[instance_id] = answer
                    touched.add(instance_id)
            gained.update(sources)
            doubted = sheet.with_dependents(
                other
                for link in links
                if link.row in sources
                and link.log_odds > SPREAD_LOG_ODDS
                and self._is_open(other := gallery.entries[link.other].instance_id)
                and other not in answers
                and sheet[other].person_id != sources[link.row]
            )
        return touched, all_links, left

    def _is_open(self, instance_id: str) -> bool:
        """Whether the instance exists and is neither tagged nor ignored."""
        row = self._gallery.row_of.get(instance_id)
        return row is not None and self._gallery.entries[row].feedback.tag is None

    def _answers(self, photo_ids: Iterable[str]) -> dict[str, tuple[Answer, ...]]:
        subjects, sheet = self._gallery.subjects, self._sheet
        return {key: tuple(sheet[each] for each in subjects[key].instance_ids) for key in sorted(photo_ids)}
