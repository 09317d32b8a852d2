"""A model upgrade of one user: read their photos again, and switch over unless too many are lacking."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from personrec.errors import Failure
from personrec.library import identities
from personrec.library.extraction import Extraction, Read, Request, Result
from personrec.library.forgetting import request_purge
from personrec.library.library import Library
from personrec.users.writer import Writer

_PHOTOS_PER_COMMIT = 64
_FEW_PHOTOS = 5
_FEW_SHARE = 0.1
# These speak of the set-up or of the moment. A wrong folder, though, looks like many missing photos.
_MAY_PASS = ("outside_photo_root", "photo_forbidden", "source_unavailable")


@dataclass(frozen=True, slots=True)
class Upgrade:
    outcome: Literal["switched", "held", "undecided"]
    """The last is for a library so small that only other users' can tell whether the roots are right."""
    photos: int
    gone: int
    """Originals that are missing, or that these models cannot use."""


def are_few(gone: int, photos: int) -> bool:
    """Whether so many of these originals may really be gone."""
    return gone <= min(max(_FEW_PHOTOS, _FEW_SHARE * photos), photos / 2)


def upgrade(
    writer: Writer,
    read: Read,
    user_id: str,
    cue_versions: dict[str, str],
    on_result: Callable[[Request, Result], None],
) -> Upgrade:
    """New cues are staged beside the old, and stay for the next run if the user is not switched."""
    failures: dict[tuple[str, str], Failure | None] = {}

    def untried(library: Library) -> list[Request]:
        return [
            each for each in _stale(library, cue_versions) if (each.photo_id, each.upload_id) not in failures
        ]

    def stage(library: Library) -> None:
        for request, result in results:
            if isinstance(result, Extraction):
                _stage(library, request, result)

    def decide(library: Library) -> Upgrade:
        lacking = [failures.get((each.photo_id, each.upload_id)) for each in _lacking(library, cue_versions)]
        reasons = [failure.reason for failure in lacking if failure]
        photos = sum(
            not each.failure for each in library.state.detections.metadata(library.state.labels).values()
        )
        if any(reason in _MAY_PASS for reason in reasons):
            return Upgrade("held", photos, 0)
        if are_few(len(reasons), photos):
            _switch(library, cue_versions)
            return Upgrade("switched", photos, len(reasons))
        return Upgrade("undecided" if len(reasons) <= _FEW_PHOTOS else "held", photos, len(reasons))

    while stale := writer.query(user_id, untried):
        for start in range(0, len(stale), _PHOTOS_PER_COMMIT):
            requests = stale[start : start + _PHOTOS_PER_COMMIT]
            results = list(zip(requests, read(requests), strict=True))
            writer.change(user_id, stage)
            for request, result in results:
                failures[request.photo_id, request.upload_id] = (
                    result if isinstance(result, Failure) else None
                )
                on_result(request, result)
    return writer.change(user_id, decide)


def switch_undecided(writer: Writer, user_id: str, cue_versions: dict[str, str]) -> None:
    """For when the store as a whole lacks few originals."""

    def switch(library: Library) -> None:
        if len(_lacking(library, cue_versions)) <= _FEW_PHOTOS:
            _switch(library, cue_versions)

    writer.change(user_id, switch)


def _lacking(library: Library, cue_versions: dict[str, str]) -> list[Request]:
    """Without trashed photos, whose originals are often out of reach, and which name nobody."""
    return [each for each in _stale(library, cue_versions) if each.photo_id in library.state.labels]


def _stale(library: Library, cue_versions: Mapping[str, str]) -> list[Request]:
    """The photos to read again before the user can switch to these cues."""
    state, staged = library.state, _staged(library, cue_versions)
    stale = [
        photo_id
        for photo_id, metadata in state.detections.metadata().items()
        if not metadata.failure and metadata.cue_versions != cue_versions and photo_id not in staged
    ]
    state.facts.load(state.uploads.load(stale))
    return [library.request(photo_id, library.judged(photo_id)) for photo_id in stale]


def _staged(library: Library, cue_versions: Mapping[str, str]) -> set[str]:
    return {key for key, each in library.state.staged.metadata().items() if each.cue_versions == cue_versions}


def _stage(library: Library, request: Request, extraction: Extraction) -> None:
    state, photo_id = library.state, request.photo_id
    if photo_id in state.detections and state.detections[photo_id].metadata.upload_id == request.upload_id:
        old = state.detections.with_cues(photo_id)
        state.staged[photo_id] = identities.renewed(old, request, extraction, (), state.revision)


def _switch(library: Library, cue_versions: dict[str, str]) -> None:
    """Move to the staged cues and settle on them. Photos without any keep their instances and facts."""
    state, ready = library.state, _staged(library, cue_versions)
    if not state.user.photos or (not ready and state.user.cue_versions == cue_versions):
        return
    state.detections.cues.load(photo_ids := list(state.detections.metadata()))
    state.staged.cues.load(ready)
    for photo_id in photo_ids:
        found = state.detections.with_cues(photo_id)
        if photo_id in ready:
            found = identities.with_judged(state.staged.with_cues(photo_id), found, library.judged(photo_id))
        # The others are written too, since their cues may no longer be compared.
        del state.detections[photo_id]
        state.detections[photo_id] = found
        library.bind_facts(photo_id)
    for photo_id in list(state.staged):
        del state.staged[photo_id]
    request_purge(state)
    state.user = replace(state.user, cue_versions=cue_versions)
    library.predictor.update(photo_ids, settle=True)
