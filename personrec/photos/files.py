"""Photos on a local or mounted disk."""

import errno
import logging
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from personrec.errors import SetupError
from personrec.photos.fetching import (
    USER_ID,
    FetchError,
    Listed,
    Reason,
    check_size,
    for_user,
    is_hidden,
    is_sidecar,
    is_under,
)

logger = logging.getLogger(__name__)

_FILE_URL = re.compile(r"file:(?://(?:localhost)?(?=/)|(?=/(?!/)))", re.IGNORECASE)
_MAX_PATH_CHARS = 4096
# Linux can hold a folder that may be entered but not listed.
_OPEN_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_REASONS = {
    errno.ENOENT: Reason.photo_missing,
    errno.ENOTDIR: Reason.photo_missing,
    errno.EACCES: Reason.photo_forbidden,
    errno.EPERM: Reason.photo_forbidden,
    errno.ENAMETOOLONG: Reason.bad_uri,
    errno.ELOOP: Reason.not_a_file,
}


class FileReader:
    """A file is under a root if it is so once every symbolic link has been followed."""

    def __init__(self, roots: Sequence[str], max_bytes: int) -> None:
        self._roots = [_root_segments(root) for root in roots]
        self._max_bytes = max_bytes

    def read(self, user_id: str, uri: str) -> bytes:
        with _explained():
            return _read_without_links(self._locate(user_id, uri)[1], self._max_bytes)

    def sidecar_base(self, user_id: str, uri: str) -> str:
        with _explained():
            return str(self._locate(user_id, uri)[0])

    def _locate(self, user_id: str, uri: str) -> tuple[Path, Path]:
        """The absolute path as given, and the real one. Nothing tells whether a path outside exists."""
        path = _path(uri)
        folders = (for_user(root, user_id) for root in self._roots)
        candidates = [path] if path.is_absolute() else [Path(*folder, path) for folder in folders if folder]
        resolved = ((candidate, Path(os.path.realpath(candidate))) for candidate in candidates)
        inside = [pair for pair in resolved if any(is_under(pair[1].parts, r, user_id) for r in self._roots)]
        if not inside:
            raise FetchError(Reason.outside_photo_root)
        return next((pair for pair in inside if pair[1].exists()), inside[0])


def sidecar_paths(photo: Path) -> tuple[Path, Path]:
    """Where a photo's XMP sidecar may be, the preferred place first."""
    return photo.with_name(f"{photo.name}.xmp"), photo.with_suffix(".xmp")


def list_folder(prefix: str) -> Iterator[Listed]:
    """Folder by folder in order of name. Links to folders are not followed."""
    top = _existing_folder(prefix)
    for folder, subfolders, names in os.walk(top, onerror=lambda error: logger.warning("Skipped: %s", error)):
        subfolders[:] = sorted(name for name in subfolders if not is_hidden(name))
        for name in sorted(names):
            if is_hidden(name) or is_sidecar(name):
                continue
            path = Path(folder, name)
            try:
                status = path.stat()
            except OSError as error:
                logger.warning("Skipped: %s", error)
                continue
            if stat.S_ISREG(status.st_mode):
                yield _listed(path, top, status)


def _listed(path: Path, top: Path, status: os.stat_result) -> Listed:
    # A name that is not UTF-8 can travel in JSON only when escaped.
    name = os.fsencode(path.relative_to(top)).decode(errors="backslashreplace")
    uri = path.as_uri() if re.search("[\udc80-\udcff]", str(path)) else str(path)
    modified = datetime.fromtimestamp(status.st_mtime, UTC)
    return Listed(uri, name, status.st_size, modified, f"{status.st_mtime_ns:x}-{status.st_size:x}")


def _path(uri: str) -> Path:
    if not uri or len(uri) > _MAX_PATH_CHARS:
        raise ValueError("not a path")
    if not uri.lower().startswith("file:/"):
        return Path(uri)
    if not (start := _FILE_URL.match(uri)):
        raise ValueError("a file on another host")
    return Path(unquote(uri[start.end() :], errors="surrogateescape"))


def _existing_folder(given: str) -> Path:
    with suppress(ValueError, OSError, RuntimeError):
        folder = _path(given).expanduser().resolve()
        if folder.is_dir():
            return folder
    raise SetupError(f"The photo folder {given!r} does not exist; create it or correct the path.")


def _root_segments(root: str) -> tuple[str, ...]:
    """Links are resolved only above the user's folder: one user's folder may not lead to another's."""
    try:
        segments = _path(root).parts
    except ValueError:
        raise SetupError(f"The photo root {root!r} is not a path or a file:/// URL.") from None
    fixed = tuple(takewhile(lambda segment: USER_ID not in segment, segments))
    if ".." in segments[len(fixed) :]:
        raise SetupError(f"The photo root {root!r} may not have `..` after {USER_ID}.")
    return _existing_folder(str(Path(*fixed))).parts + segments[len(fixed) :]


def _read_without_links(path: Path, max_bytes: int) -> bytes:
    """Opens one segment at a time, so that a link swapped in after the check is not followed."""
    with ExitStack() as opened:
        folder = None
        for segment in path.parent.parts:
            folder = os.open(segment, _OPEN_FOLDER, dir_fd=folder)
            opened.callback(os.close, folder)
        # Before opening, which alone can set a device going, and again on what was opened.
        _check_file(os.stat(path.name, dir_fd=folder, follow_symlinks=False), max_bytes)
        descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        opened.callback(os.close, descriptor)
        size = _check_file(os.fstat(descriptor), max_bytes)
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(size)


def _check_file(status: os.stat_result, max_bytes: int) -> int:
    if not stat.S_ISREG(status.st_mode):
        raise FetchError(Reason.not_a_file)
    check_size(status.st_size, max_bytes)
    return status.st_size


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise FetchError(Reason.bad_uri) from error
    except OSError as error:
        reason = _REASONS.get(error.errno or 0, Reason.source_unavailable)
        raise FetchError(reason, error.strerror or "") from error
