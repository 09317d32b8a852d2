"""One user's library at one revision, arranged for the page. It never changes, so reading takes no lock."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from personrec.contract.records import Person, PhotoPeople
from personrec.library.library import Library
from personrec.library.state import Upload
from personrec.recognition.answers import Answer
from personrec.recognition.questions import guess, questions


@dataclass(frozen=True, slots=True)
class Instance:
    photo_id: str
    person: Person
    answer: Answer
    rejected: frozenset[str]

    @property
    def guess(self) -> tuple[str, float] | None:
        return guess(self.answer)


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
        answers = {key: each.answer for key, each in self.instances.items()}
        return [self.instances[key] for key in questions(answers)]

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
        Instance(photo_id, person, answer, said.rejected)
        for person, answer, said in zip(record.people, verdict.answers, subject.feedback, strict=True)
    ]
    instances.sort(key=lambda instance: instance.person.head_box)
    return Photo(
        record, upload, subject.taken_at_s, failure.message if failure else None, tuple(instances), basis
    )
