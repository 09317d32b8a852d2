"""A model upgrade of one user: read their photos again, and switch over unless too many are lacking."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from personrec.errors import Failure
from personrec.library.extraction import Extraction, Request, Result
from personrec.library.library import Library
from personrec.tagger import Tagger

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
    tagger: Tagger,
    user_id: str,
    cue_versions: dict[str, str],
    on_result: Callable[[Request, Result], None],
) -> Upgrade:
    """New cues are staged beside the old, and stay for the next run if the user is not switched."""
    failures: dict[tuple[str, str], Failure | None] = {}

    def untried(library: Library) -> list[Request]:
        return [
            each for each in library.stale(cue_versions) if (each.photo_id, each.upload_id) not in failures
        ]

    def stage(library: Library) -> None:
        for request, result in results:
            if isinstance(result, Extraction):
                library.stage(request, result)

    def decide(library: Library) -> Upgrade:
        lacking = [failures.get((each.photo_id, each.upload_id)) for each in _lacking(library, cue_versions)]
        reasons = [failure.reason for failure in lacking if failure]
        photos = sum(not library.failure_of(photo_id) for photo_id in library.naming.subjects)
        if any(reason in _MAY_PASS for reason in reasons):
            return Upgrade("held", photos, 0)
        if are_few(len(reasons), photos):
            library.switch(cue_versions)
            return Upgrade("switched", photos, len(reasons))
        return Upgrade("undecided" if len(reasons) <= _FEW_PHOTOS else "held", photos, len(reasons))

    while stale := tagger.view(user_id, untried):
        for start in range(0, len(stale), _PHOTOS_PER_COMMIT):
            requests = stale[start : start + _PHOTOS_PER_COMMIT]
            results = list(zip(requests, tagger.read(requests), strict=True))
            tagger.edit(user_id, stage)
            for request, result in results:
                failures[request.photo_id, request.upload_id] = (
                    result if isinstance(result, Failure) else None
                )
                on_result(request, result)
    return tagger.edit(user_id, decide)


def switch_undecided(tagger: Tagger, user_id: str, cue_versions: dict[str, str]) -> None:
    """For when the store as a whole lacks few originals."""

    def switch(library: Library) -> None:
        if len(_lacking(library, cue_versions)) <= _FEW_PHOTOS:
            library.switch(cue_versions)

    tagger.edit(user_id, switch)


def _lacking(library: Library, cue_versions: dict[str, str]) -> list[Request]:
    """Without trashed photos, whose originals are often out of reach, and which name nobody."""
    return [each for each in library.stale(cue_versions) if each.photo_id in library.naming.subjects]
