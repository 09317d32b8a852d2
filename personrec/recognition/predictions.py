"""What recognition makes of each instance: one at a time for storing, and as arrays for computing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from personrec.arrays import Floats, Mask, Rows
from personrec.columns import KEY, Float32, fields, flatten, numbers, positions
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.keyed import Aligned

MAX_ALTERNATIVES = 3
EVIDENCE = {"face": 1, "body": 2, "occasion": 4, "copy": 8, "company": 16}
_WORDS = [" ".join(word for word, bit in EVIDENCE.items() if bits & bit) for bits in range(32)]


class Alternative(NamedTuple):
    person_id: str
    confidence: Float32


@dataclass(frozen=True, slots=True)
class Prediction:
    """Tagged and ignored instances get the empty one."""

    person_id: str | None = None
    """Set only where the name is sure enough to suggest."""
    confidence: Float32 | None = None
    group_id: str | None = None
    alternatives: tuple[Alternative, ...] = ()
    """The likeliest first."""
    evidence: str = ""
    """Words of `EVIDENCE`, with spaces between."""
    witness_id: str | None = None
    """The instance that most supports the name. Witnesses form trees whose roots are tags."""


@dataclass(frozen=True, eq=False)
class Predictions(Aligned):
    """One for each row of a gallery. A person of -1 is somebody who no longer has a tag."""

    person: Rows
    confidence: Floats
    evidence: Rows
    witness: Rows
    """A row, or -1."""
    group: Rows
    """A number that the group's members share, or 0."""
    alternatives: Rows
    """Shape (rows, MAX_ALTERNATIVES), like `chances`."""
    chances: Floats

    @classmethod
    def empty(cls, count: int) -> Self:
        wide, zeros = (count, MAX_ALTERNATIVES), np.zeros(count, "i")
        person, evidence, witness, group = (zeros + value for value in (0, 0, -1, 0))
        return cls(
            person, zeros.astype("f"), evidence, witness, group, np.zeros(wide, "i"), np.zeros(wide, "f")
        )

    @classmethod
    def read(cls, gallery: Gallery, table: pa.Table) -> tuple[Self, list[str]]:
        """From a column `predictions` by photo. Also returns each group's id, by its number."""
        found = cls.empty(len(gallery))
        owners, items = flatten(table["predictions"])
        if not len(items):
            return found, [""]
        stored = fields(items)
        first = np.flatnonzero(np.diff(owners, prepend=-1))
        position = np.arange(len(owners)) - first.repeat(np.diff(first, append=len(owners)))
        rows = gallery.starts[positions(table[KEY], gallery.photo_ids)][owners] + position
        group_ids = stored["group_id"].drop_null().unique()
        found.group[rows] = positions(stored["group_id"], group_ids) + 1
        if len(gallery.people) > 1:
            found.person[rows] = gallery.people_of(stored["person_id"])
            found.confidence[rows] = numbers(stored["confidence"])
            phrases = stored["evidence"].unique()
            bits = as_rows(
                sum(EVIDENCE.get(word, 0) for word in each.split()) for each in phrases.to_pylist()
            )
            found.evidence[rows] = bits[positions(stored["evidence"], phrases)]
            found.witness[rows] = positions(stored["witness_id"], gallery.instance_ids)
            offering, offers = flatten(stored["alternatives"])
            places = rows[offering], np.arange(len(offering)) - offering.searchsorted(offering)
            found.alternatives[places] = gallery.people_of(fields(offers)["person_id"])
            found.chances[places] = numbers(fields(offers)["confidence"])
        return found, ["", *group_ids.to_pylist()]

    def write(self, gallery: Gallery, rows: Rows, group_ids: Sequence[str]) -> list[Prediction]:
        people, own = gallery.people, self[rows]
        witness_ids = gallery.instance_ids.take(pa.array(own.witness, mask=own.witness < 0)).to_pylist()
        columns = (own.person, own.confidence, own.group, own.alternatives, own.chances, own.evidence)
        return [
            Prediction(
                people[person] or None,
                confidence if person else None,
                group_ids[group] or None,
                tuple(
                    Alternative(people[other], chance)
                    for other, chance in zip(others, chances, strict=True)
                    if other
                )
                if others[0]
                else (),
                _WORDS[evidence],
                witness_id,
            )
            for person, confidence, group, others, chances, evidence, witness_id in zip(
                *(column.tolist() for column in columns), witness_ids, strict=True
            )
        ]

    def moved(self, before: Gallery, after: Gallery, source: Rows) -> Self:
        """For another gallery. `source` is the row that each of its rows had before, or -1."""
        taken = self[source] if len(self) else self.empty(len(source))
        taken[source < 0] = self.empty(1)
        numbered = {name: number for number, name in enumerate(after.people)}
        people = np.array([*(numbered.get(name, -1) for name in before.people), -1], "i")
        rows = np.full(len(before) + 1, -1, "i")
        rows[source[source >= 0]] = np.flatnonzero(source >= 0)
        return replace(
            taken,
            person=people[taken.person],
            alternatives=people[taken.alternatives],
            witness=rows[taken.witness],
        )

    def mention(self, people: Rows) -> Mask:
        """Where any of these people is suggested or offered."""
        mentioned: Mask = np.isin(self.person, people) | np.isin(self.alternatives, people).any(axis=1)
        return mentioned

    def with_dependents(self, rows: Mask) -> Mask:
        """These rows, and all that have their name through them."""
        found, ancestor = np.append(rows, False), np.append(self.witness, -1)
        for _ in range(len(self).bit_length()):
            if (ancestor < 0).all():
                break
            found, ancestor = found | found[ancestor], ancestor[ancestor]
        return found[:-1]


class Recognised(NamedTuple):
    gallery: Gallery
    predictions: Predictions
