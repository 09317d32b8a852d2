"""One user's library at one revision, arranged for the page. It never changes, so reading takes no lock."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from personrec.contract.records import Person, PhotoPeople
from personrec.library.library import Library
from personrec.library.state import Upload

_LEAST_CHANCE_TO_ASK = 0.2


@dataclass(frozen=True, slots=True)
class Instance:
    photo_id: str
    person: Person
    witness_id: str | None
    rejected: frozenset[str]

    @property
    def guess(self) -> tuple[str, float] | None:
        """The name to ask about, with its probability: the suggestion, or else a likely alternative."""
        person = self.person
        if person.status == "suggested" and person.person_id:
            return person.person_id, person.confidence or 0
        if person.alternatives and (best := person.alternatives[0]).confidence >= _LEAST_CHANCE_TO_ASK:
            return best.person_id, best.confidence
        return None


@dataclass(frozen=True, slots=True)
class Photo:
    record: PhotoPeople
    upload: Upload
    taken_at_s: float | None
    problem: str | None
    instances: tuple[Instance, ...]
    basis: object
    """The rows that it was made from. While they stand, the next overview takes it over."""


class Overview:
    def __init__(self, library: Library, earlier: "Overview | None" = None) -> None:
        state, known = library.state, earlier.photos if earlier else {}
        self.user_id = library.user_id
        self.is_stored = state.user.user_id is not None
        self.revision = state.revision
        self.erased_before = state.user.floor
        self.event_times_us = frozenset(state.events.values())
        photos = [photo for key in library.naming.subjects if (photo := _photo(library, key, known.get(key)))]
        photos.sort(key=lambda photo: (-(photo.taken_at_s or 0), photo.record.photo_id))
        self.photos: dict[str, Photo] = {photo.record.photo_id: photo for photo in photos}
        """The newest first, like every list of instances."""
        self.instances = {each.person.instance_id: each for photo in photos for each in photo.instances}

    @cached_property
    def people(self) -> dict[str, list[Instance]]:
        return self._by(lambda person: person.person_id)

    @cached_property
    def groups(self) -> dict[str, list[Instance]]:
        return self._by(lambda person: person.group_id if person.status == "unknown" else None)

    @cached_property
    def others(self) -> dict[str, list[Instance]]:
        """Those of no person and no group, under "unknown" and "ignored"."""
        return self._by(
            lambda person: (
                person.status
                if person.status == "ignored" or not (person.person_id or person.group_id)
                else None
            )
        )

    @cached_property
    def queue(self) -> list[Instance]:
        """Guesses by their doubt, times the number of instances that an answer would bear on."""
        followers = Counter(each.witness_id for each in self.instances.values())

        def worth(instance: Instance, chance: float) -> float:
            fellows = self.groups.get(instance.person.group_id or "", [instance])
            return min(chance, 1 - chance) * (len(fellows) + followers[instance.person.instance_id])

        guessed = [(worth(each, guess[1]), each) for each in self.instances.values() if (guess := each.guess)]
        guessed.sort(key=lambda pair: -pair[0])
        firsts: dict[str, Instance] = {}  # One question is enough for a whole group.
        for _, each in guessed:
            firsts.setdefault(each.person.group_id or each.person.instance_id, each)
        return list(firsts.values())

    def _by(self, key: Callable[[Person], str | None]) -> dict[str, list[Instance]]:
        """The largest first."""
        lists = defaultdict(list)
        for instance in self.instances.values():
            if name := key(instance.person):
                lists[name].append(instance)
        return dict(sorted(lists.items(), key=lambda item: (-len(item[1]), item[0])))


def _photo(library: Library, photo_id: str, earlier: Photo | None) -> Photo | None:
    state, subject = library.state, library.naming.subjects[photo_id]
    verdict, upload, failure = state.answers[photo_id], state.uploads[photo_id], library.failure_of(photo_id)
    basis = (verdict, upload, subject.feedback, failure)
    if earlier and earlier.basis == basis:
        return earlier
    if not isinstance(record := library.record(photo_id), PhotoPeople):
        return None
    instances = [
        Instance(photo_id, person, answer.witness_id, said.rejected)
        for person, answer, said in zip(record.people, verdict.answers, subject.feedback, strict=True)
    ]
    instances.sort(key=lambda instance: instance.person.head_box)
    return Photo(
        record, upload, subject.taken_at_s, failure.message if failure else None, tuple(instances), basis
    )
