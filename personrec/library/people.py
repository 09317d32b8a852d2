"""Which ids mean the same person."""

from collections.abc import Iterable
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from personrec.library.state import Merge, PersonRow, Stamp, State


class Aliases:
    """Merges applied in time order: the `into` of the latest names the whole set."""

    def __init__(self, state: State, before: Stamp | None = None) -> None:
        self._same = DisjointSet()
        self._name_of_root: dict[str, str] = {}
        merges = (
            (merge.stamp, key, merge.into) for key, row in state.people.load().items() for merge in row.merges
        )
        for _, person_id, into in sorted(each for each in merges if before is None or each[0] < before):
            self._same.add(person_id)
            self._same.add(into)
            # An old id means its new one, unless this merge turns an earlier one round.
            name = into if self.resolve(into) == person_id else self.resolve(into)
            self._same.merge(person_id, into)
            self._name_of_root[self._same[name]] = name

    def resolve(self, person_id: str) -> str:
        if person_id not in self._same:
            return person_id
        return self._name_of_root.get(self._same[person_id], person_id)

    def of(self, person_id: str) -> set[str]:
        return set(self._same.subset(person_id)) if person_id in self._same else {person_id}


def merges_of(state: State, person_id: str) -> tuple[Merge, ...]:
    person: PersonRow = state.people.get(person_id, PersonRow())
    return person.merges


def set_merges(state: State, person_id: str, merges: Iterable[Merge]) -> None:
    if (person := replace(state.people.get(person_id, PersonRow()), merges=tuple(merges))) != PersonRow():
        state.people[person_id] = person
    else:
        state.people.pop(person_id, None)
