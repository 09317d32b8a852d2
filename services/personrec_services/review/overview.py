"""One user's library at one revision, arranged for the page. It never changes, so reading takes no lock."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from personrec.columns import changed_keys
from personrec.contract.records import Person, PhotoPeople
from personrec.library.library import Library
from personrec.library.state import Upload
from personrec.recognition.predictions import Prediction
from personrec.recognition.questions import guess, questions

_SHOWN_TABLES = ("predictions", "labels", "uploads")
"""While a photo's rows in these stand, the next overview takes it over."""


@dataclass(frozen=True, slots=True)
class Instance:
    photo_id: str
    person: Person
    prediction: Prediction
    rejected: frozenset[str]

    @property
    def guess(self) -> tuple[str, float] | None:
        return guess(self.prediction)


@dataclass(frozen=True, slots=True)
class Photo:
    record: PhotoPeople
    upload: Upload
    taken_at_s: float | None
    problem: str | None
    instances: tuple[Instance, ...]


class Overview:
    def __init__(self, library: Library, earlier: "Overview | None" = None) -> None:
        state, known = library.state, earlier.photos if earlier else {}
        self.user_id = library.user_id
        self.is_stored = state.user.user_id is not None
        self.revision = state.revision
        self.erased_before = state.user.erasure_watermark
        self.event_times_us = frozenset(state.events.arrow()["time_us"].to_pylist())
        self._rows = {name: state.tables[name].arrow() for name in _SHOWN_TABLES}
        changed = (
            {key for name in _SHOWN_TABLES for key in changed_keys(self._rows[name], earlier._rows[name])}
            if earlier
            else set()
        )
        shown = set(state.labels)
        records = library.photos(sorted(key for key in shown if key in changed or key not in known))
        photos = [_photo(library, record) for record in records]
        photos += (known[key] for key in shown & known.keys() - changed)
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
        predictions = {key: each.prediction for key, each in self.instances.items()}
        return [self.instances[key] for key in questions(predictions)]

    def _by(self, key: Callable[[Person], str | None]) -> dict[str, list[Instance]]:
        """The largest first."""
        lists = defaultdict(list)
        for instance in self.instances.values():
            if name := key(instance.person):
                lists[name].append(instance)
        return dict(sorted(lists.items(), key=lambda item: (-len(item[1]), item[0])))


def _photo(library: Library, record: PhotoPeople) -> Photo:
    state, photo_id = library.state, record.photo_id
    labels, failure = state.labels[photo_id], library.failure_of(photo_id)
    instances = [
        Instance(
            photo_id, person, prediction, frozenset(name for at, name in labels.rejections if at == position)
        )
        for position, (person, prediction) in enumerate(
            zip(record.people, state.predictions[photo_id].predictions, strict=True)
        )
    ]
    instances.sort(key=lambda instance: instance.person.head_box)
    return Photo(
        record,
        state.uploads[photo_id],
        labels.taken_at_s,
        failure.message if failure else None,
        tuple(instances),
    )
