"""Writes a library's confirmed names beside its local photos, as XMP. Originals are only read."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from personrec.errors import InputError
from personrec.library.library import Library
from personrec.photos.files import sidecar_paths
from personrec.photos.photo import NamedRegion
from personrec.photos.sidecar import with_names
from personrec.photos.source import PhotoSource


def write_sidecars(library: Library, roots: Sequence[str]) -> tuple[int, list[str]]:
    """Returns how many sidecars changed, and a sentence for each photo that was left as it is."""
    source, written, problems = PhotoSource(roots), 0, []
    # A photo without facts never had a name of ours, so there is none to add or withdraw.
    for record in library.photos(sorted(library.state.facts)):
        if not record.failure:
            regions = [
                NamedRegion(person.person_id, person.face_box or person.head_box)
                for person in record.people
                if person.status == "tagged" and person.person_id
            ]
            try:
                written += _write(
                    source, library.user_id, library.state.uploads[record.photo_id].uri, regions
                )
            except (InputError, OSError) as error:
                problems.append(f"No sidecar for {record.photo_id!r}: {error}")
    return written, problems


def _write(source: PhotoSource, user_id: str, uri: str, regions: Sequence[NamedRegion]) -> bool:
    photo = source.local_path(user_id, uri)
    candidates = sidecar_paths(photo)
    sidecar = next((path for path in candidates if path.exists()), candidates[0])
    if sidecar.is_symlink():
        raise InputError("not_a_file", f"{sidecar} is a link.")
    before = source.fetch(user_id, sidecar.as_uri()) if sidecar.exists() else None
    if before is None and not regions:
        return False
    if (after := with_names(before, source.fetch(user_id, uri), regions)) == before:
        return False
    staged = Path(sidecar.parent, f".{uuid.uuid4().hex}.tmp")
    try:
        staged.write_bytes(after)
        shutil.copymode(photo if before is None else sidecar, staged)
        staged.replace(sidecar)
    finally:
        staged.unlink(missing_ok=True)
    return True
