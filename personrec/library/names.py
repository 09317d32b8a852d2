"""Which ids mean the same person."""

from collections.abc import Iterable

from scipy.cluster.hierarchy import DisjointSet

from personrec.library.state import Merge


class Names:
    """Merges applied in time order: the `into` of the latest names the whole set."""

    def __init__(self, merges: Iterable[Merge]) -> None:
        self._same = DisjointSet()
        self._name_of_root: dict[str, str] = {}
        for merge in sorted(merges, key=lambda merge: merge.stamp):
            self._same.add(merge.person_id)
            self._same.add(merge.into)
            # An old id means its new one, unless this merge turns an earlier one round.
            turned = self.resolve(merge.into) == merge.person_id
            name = merge.into if turned else self.resolve(merge.into)
            self._same.merge(merge.person_id, merge.into)
            self._name_of_root[self._same[name]] = name

    def resolve(self, person_id: str) -> str:
        if person_id not in self._same:
            return person_id
        return self._name_of_root.get(self._same[person_id], person_id)

    def aliases(self, person_id: str) -> set[str]:
        return set(self._same.subset(person_id)) if person_id in self._same else {person_id}
