"""A recogniser's working state, and the quick path that keeps it true after each change."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from personrec.arrays import Floats
from personrec.models.calibration import (
    Calibration,
)
from personrec.recognition.answers import Answer, Update
from personrec.recognition.gallery import NO_FEEDBACK, Gallery, as_rows
from personrec.recognition.groups import MAX_COPIED, find_groups, name_groups, recurs, set_group
from personrec.recognition.links import NEIGHBOURS, Link, find_links
from personrec.recognition.naming import Namer
from personrec.recognition.retraining import (
    Basis,
    basis_of,
    one_thread,
)
from personrec.recognition.sheet import NO_ANSWER, Sheet

FEEDBACK_REACH = 2048
"""How many neighbours one batch of feedback looks at first; its effect then spreads from them."""
SPREAD_LOG_ODDS = 0.0
TINY_LIBRARY = 32
"""Up to this many instances, BLAS starts no threads of its own accord."""


@dataclass(slots=True)
class State:
    gallery: Gallery
    calibration: Calibration
    threshold: float
    sheet: Sheet = field(default_factory=Sheet)
    classifier: dict[str, Floats] = field(default_factory=dict)

    def refresh(self, photo_ids: list[str], before: Mapping[str, Basis], seed: str) -> Update:
        """Answer anew for photos that the gallery has just taken, given what it knew of them before."""
        gallery, sheet = self.gallery, self.sheet
        doubted, corrected = self._consequences(photo_ids, before)
        with one_thread() if len(gallery.entries) > TINY_LIBRARY else nullcontext():
            doubted |= self._reached_by(corrected)
            doubted = sheet.with_dependents(doubted)
            shaken = {group_id for each in doubted if (group_id := sheet[each].group_id) is not None}
            for instance_id in doubted:
                if not self.is_open(instance_id):
                    sheet[instance_id] = NO_ANSWER
            touched, links, left = self._spread(doubted)

        groups = find_groups(gallery, sheet, links)
        group_ids, merged = name_groups(groups, sheet, seed)
        for group_id, members in zip(group_ids, groups, strict=True):
            touched.update(set_group(sheet, members, group_id))
        for group_id in shaken | left:
            remaining = sheet.members.get(group_id, ())
            if len(remaining) <= MAX_COPIED and not recurs(
                gallery, [gallery.row_of[each] for each in remaining]
            ):
                touched.update(set_group(sheet, remaining, None))
        others = {gallery.entries[gallery.row_of[each]].photo_id for each in touched}
        return Update(self.answers(others.union(photo_ids)), merged)

    def _consequences(self, photo_ids: list[str], before: Mapping[str, Basis]) -> tuple[set[str], list[int]]:
        """The instances whose answers are in doubt, and the rows of which something new was said."""
        gallery = self.gallery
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
                        self.classifier.pop(person_id, None)
                if was.tag is not None and not (same and (was.tag, was.aside) == (now.tag, now.aside)):
                    doubted |= self.sheet.mentions.get(was.tag, set())
                if instance_id in rows and not was == now == NO_FEEDBACK:
                    corrected.append(rows[instance_id])
        return doubted, sorted(corrected)

    def _reached_by(self, corrected: list[int]) -> set[str]:
        """The look-alikes of rows with new feedback, except those that a new tag only confirms."""
        if not corrected:
            return set()
        neighbours = max(NEIGHBOURS, FEEDBACK_REACH // len(corrected))
        entries = self.gallery.entries
        return {
            other
            for link in find_links(self.gallery, as_rows(corrected), self.calibration, neighbours)
            if self.is_open(other := entries[link.other].instance_id)
            and ((tag := entries[link.row].feedback.tag) is None or self.sheet[other].person_id != tag)
        }

    def _spread(self, doubted: set[str]) -> tuple[set[str], list[Link], set[str]]:
        """Name these instances, then the neighbours of each that gained a name, and so on.

        Returns the instances whose answers changed, the links seen, and the groups that lost members.
        """
        gallery, sheet = self.gallery, self.sheet
        touched: set[str] = set()
        left: set[str] = set()
        gained: set[int] = set()
        all_links: list[Link] = []
        while rows := sorted(gallery.row_of[each] for each in doubted if self.is_open(each)):
            links = find_links(gallery, as_rows(rows), self.calibration)
            all_links += links
            namer = Namer(gallery, rows, links, sheet, self.classifier, self.calibration, self.threshold)
            answers = namer.answers()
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
                and self.is_open(other := gallery.entries[link.other].instance_id)
                and other not in answers
                and sheet[other].person_id != sources[link.row]
            )
        return touched, all_links, left

    def is_open(self, instance_id: str) -> bool:
        """Whether the instance exists and is neither tagged nor ignored."""
        row = self.gallery.row_of.get(instance_id)
        return row is not None and self.gallery.entries[row].feedback.tag is None

    def answers(self, photo_ids: Iterable[str]) -> dict[str, tuple[Answer, ...]]:
        subjects, sheet = self.gallery.subjects, self.sheet
        return {key: tuple(sheet[each] for each in subjects[key].instance_ids) for key in sorted(photo_ids)}
