"""Joining instances into people, surest link first, never against a fact."""

from collections.abc import Iterable
from dataclasses import dataclass

from personrec.recognition.gallery import Gallery

PHOTOS_PER_CLASH = 8
"""Nobody is in a photo twice, but for mirrors and collages: one clash in this many photos is forgiven."""


@dataclass(slots=True)
class Cluster:
    rows: list[int]
    photos: set[str]
    person_id: str | None = None
    barred: frozenset[str] = frozenset()

    def fits(self, other: "Cluster") -> bool:
        if self.person_id is not None and other.person_id is not None:
            return False
        if self.person_id in other.barred or other.person_id in self.barred:
            return False
        return len(self.photos & other.photos) * PHOTOS_PER_CLASH <= min(len(self.photos), len(other.photos))


class Clusters:
    """Every row starts alone."""

    def __init__(self, gallery: Gallery) -> None:
        self._entries = gallery.entries
        self._of: dict[int, Cluster] = {}

    def __getitem__(self, row: int) -> Cluster:
        if row not in self._of:
            self._of[row] = Cluster([row], {self._entries[row].photo_id})
        return self._of[row]

    def all(self) -> list[Cluster]:
        return list({id(cluster): cluster for cluster in self._of.values()}.values())

    def found(self, rows: Iterable[int], person_id: str | None = None) -> None:
        """Start a cluster of rows that are known to belong together."""
        members = list(rows)
        cluster = Cluster(members, {self._entries[row].photo_id for row in members}, person_id)
        self._of.update(dict.fromkeys(members, cluster))

    def join(self, first: Cluster, second: Cluster) -> None:
        large, small = (first, second) if len(first.rows) >= len(second.rows) else (second, first)
        large.rows += small.rows
        large.photos |= small.photos
        if small.barred:
            large.barred |= small.barred
        large.person_id = small.person_id if large.person_id is None else large.person_id
        self._of.update(dict.fromkeys(small.rows, large))
