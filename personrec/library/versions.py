"""What becomes of a photo when its versioned bucket loses a version or a delete marker."""

from collections.abc import Callable

from personrec.contract.events import Event, VersionRemoved
from personrec.contract.parsing import check_event
from personrec.errors import Failure, InputError
from personrec.library.state import State
from personrec.photos.fetching import Versions

ListVersions = Callable[[str, str], Versions]
"""From a user's id and a photo's uri. Raises InputError if the bucket does not answer."""


def no_bucket(user_id: str, uri: str) -> Versions:
    raise InputError("outside_photo_root", "There is no photo root to ask for the photo's versions.")


def resolved(event: VersionRemoved, state: State, list_versions: ListVersions) -> Event | Failure | None:
    """The event that brings the photo in step with the bucket, with this one's id and time."""
    upload = state.uploads.get(event.data.photo_id)
    data = event.data.model_dump() | ({"uri": upload.uri} if upload else {})
    try:
        versions = list_versions(event.data.user_id, data["uri"])
    except InputError as error:
        return error.failure
    if not versions.count:
        kind = "photo.deleted"
    elif upload is None:
        return None
    elif versions.current_etag in (None, upload.version):
        # Not an upload, whose time would shield the photo from a late erasure.
        kind, data["until_upload"] = "photo.restored" if versions.current_etag else "photo.trashed", True
    else:
        kind, data["version"] = "photo.uploaded", versions.current_etag
    followed = check_event({**dict(event), "type": kind, "data": data})
    followed._published = event._published
    return followed
