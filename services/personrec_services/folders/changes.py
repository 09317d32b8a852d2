"""The events that bring a library in step with a folder of photos and a folder of examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from personrec.contract.events import Event
from personrec.contract.parsing import new_event
from personrec.errors import SetupError
from personrec.library.facts import is_trashed
from personrec.library.library import Library
from personrec.library.state import digest
from personrec.photos.files import sidecar_paths
from personrec.photos.source import PhotoSource, is_photo_name
from personrec.vision.geometry import area

EXAMPLE = "/known/"
"""The start of an example's photo id. No path below a folder starts like this."""
_DOMINANCE = 2.0


@dataclass(frozen=True, slots=True)
class File:
    uri: str
    version: str


def scan(folder: Path, prefix: str = "", leave_out: Path | None = None) -> dict[str, File]:
    """Each photo by its id, which is its path below the folder."""
    listing = list(PhotoSource(()).list(str(folder)))
    return {
        prefix + listed.name: File(listed.uri, digest(listed.etag, _sidecar_stamps(folder / listed.name)))
        for listed in listing
        if is_photo_name(listed.name) and not (leave_out and (folder / listed.name).is_relative_to(leave_out))
    }


def scan_examples(known: Path) -> dict[str, File]:
    examples = {key: file for key, file in scan(known, EXAMPLE).items() if "/" in key.removeprefix(EXAMPLE)}
    if not examples:
        raise SetupError(f"{known} has no example photos; put each person's in a folder named after them.")
    return examples


def _sidecar_stamps(photo: Path) -> list[int]:
    return [sidecar.stat().st_mtime_ns for sidecar in sidecar_paths(photo) if sidecar.is_file()]


def photo_events(library: Library, files: Mapping[str, File], examples: bool) -> list[Event]:
    """A photo that has gone is trashed, so its tags return with it. An example that has gone is deleted."""
    state, events = library.state, []
    state.detections.metadata(state.uploads.load())

    def say(event_type: str, photo_id: str, **data: str) -> None:
        events.append(new_event(event_type, user_id=library.user_id, photo_id=photo_id, **data))

    for photo_id, file in sorted(files.items()):
        upload, failure = state.uploads.get(photo_id), library.failure_of(photo_id)
        if (
            not upload
            or (upload.version, upload.uri) != (file.version, file.uri)
            or (failure and failure.retryable)
        ):
            say("photo.uploaded", photo_id, uri=file.uri, version=file.version)
        if is_trashed(state, photo_id):
            say("photo.restored", photo_id)
    for photo_id in sorted(state.uploads.keys() - files.keys()):
        if photo_id.startswith(EXAMPLE) == examples and not is_trashed(state, photo_id):
            say("photo.deleted" if examples else "photo.trashed", photo_id)
    return events


def example_tags(library: Library) -> tuple[list[Event], list[str]]:
    """Tags for the examples that have no feedback yet, and a sentence for each that cannot be used."""
    events, problems = [], []
    for photo_id in sorted(key for key in library.state.labels if key.startswith(EXAMPLE)):
        found = library.state.detections[photo_id]
        if library.judged(photo_id) & set(found.metadata.instance_ids):
            continue
        path = photo_id.removeprefix(EXAMPLE)
        heads = area(found.present.boxes("head")).tolist()
        with_face = [row for row, score in enumerate(found.present.quality_of("face_score")) if score > 0]
        rows = sorted(with_face or range(len(heads)), key=heads.__getitem__, reverse=True)
        if failure := library.failure_of(photo_id):
            problems.append(f"The example {path} was not used. {failure.message}")
        elif not rows:
            problems.append(f"The example {path} was not used: nobody was found in it.")
        elif len(rows) > 1 and heads[rows[0]] < _DOMINANCE * heads[rows[1]]:
            problems.append(f"The example {path} was not used: it shows several people; crop it to one.")
        else:
            target = {"photo_id": photo_id, "instance_id": found.metadata.instance_ids[rows[0]]}
            events.append(
                new_event(
                    "person.tagged", user_id=library.user_id, person_id=path.partition("/")[0], **target
                )
            )
    return events, problems
