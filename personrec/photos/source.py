"""Fetches the bytes of a photo, from under the photo roots and nowhere else."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from personrec.errors import InputError, SetupError, TransientError
from personrec.photos.fetching import USER_ID, FetchError, Listed, Reader, Reason, Versions
from personrec.photos.files import FileReader, list_folder
from personrec.photos.formats import is_photo_name
from personrec.photos.limits import FETCH_TIMEOUT_S, MAX_FILE_BYTES
from personrec.photos.redact import redact
from personrec.photos.s3 import S3Reader, list_prefix
from personrec.photos.web import WebReader

__all__ = ["Listed", "PhotoSource", "is_photo_name"]

T = TypeVar("T")

_KINDS = {"": "file", "file": "file", "s3": "s3", "https": "web", "http": "web"}
_MAX_THREADS = 64
_MAX_QUOTED_CHARS = 300


class PhotoSource:
    """Threads may share one. It holds threads of its own, so make it in the process that uses it."""

    def __init__(
        self, roots: Sequence[str], max_bytes: int = MAX_FILE_BYTES, timeout_s: float = FETCH_TIMEOUT_S
    ) -> None:
        by_kind: dict[str | None, list[str]] = {}
        for root in roots:
            if _kind(root) is None:
                raise SetupError(
                    f"The photo root {redact(root)!r} must be a path, file://, s3:// or https://."
                )
            if re.search(r"\{\w*\}", root.replace(USER_ID, "")):
                raise SetupError(f"The photo root {redact(root)!r} may have no placeholder but {USER_ID}.")
            by_kind.setdefault(_kind(root), []).append(root)
        self._readers: dict[str | None, Reader] = {}
        if "file" in by_kind:
            self._readers["file"] = FileReader(by_kind["file"], max_bytes)
        if "s3" in by_kind:
            self._readers["s3"] = S3Reader(by_kind["s3"], max_bytes, timeout_s)
        if "web" in by_kind:
            self._readers["web"] = WebReader(by_kind["web"], max_bytes, timeout_s)
        self._timeout_s = timeout_s
        self._threads = ThreadPoolExecutor(_MAX_THREADS, "photo-fetch")

    def fetch(self, user_id: str, uri: str) -> bytes:
        """One attempt. Raises TransientError if the source is unwell, or else InputError."""
        return self._attempt(uri, lambda reader: reader.read(user_id, uri))

    def sidecar(self, user_id: str, uri: str) -> bytes | None:
        """`photo.jpg.xmp` or else `photo.xmp`, if one can be read. Raises only TransientError."""

        def first_sidecar(reader: Reader) -> bytes | None:
            for candidate in _sidecar_uris(reader.sidecar_base(user_id, uri)):
                try:
                    return reader.read(user_id, candidate)
                except FetchError as error:
                    if error.reason is Reason.source_unavailable:
                        raise
            return None

        try:
            return self._attempt(uri, first_sidecar)
        except TransientError:
            raise
        except InputError:
            return None

    def versions(self, user_id: str, uri: str) -> Versions:
        """Of a photo in S3. Raises as `fetch` does."""

        def ask(reader: Reader) -> Versions:
            if not isinstance(reader, S3Reader):
                raise FetchError(Reason.bad_uri, "only S3 has versions")
            return reader.versions(user_id, uri)

        return self._attempt(uri, ask)

    def local_path(self, user_id: str, uri: str) -> Path:
        """Where a photo on a disk is. Raises InputError for any other."""
        if _kind(uri) != "file":
            raise _input_error("The photo", uri, FetchError(Reason.not_a_file, "it is not on a disk"))
        return Path(self._attempt(uri, lambda reader: reader.sidecar_base(user_id, uri)) or uri)

    def list(self, prefix: str) -> Iterator[Listed]:
        """Every file below a folder or S3 prefix but hidden ones and sidecars, videos and all.

        The prefix is the operator's, so it need not be under a root; what is then fetched must be.
        """
        if _kind(prefix) == "file":
            yield from list_folder(prefix)
        elif _kind(prefix) == "s3":
            try:
                yield from list_prefix(prefix, self._timeout_s)
            except FetchError as error:
                failure = _input_error("The prefix", prefix, error)
                raise (failure if isinstance(failure, TransientError) else SetupError(str(failure))) from None
        else:
            raise SetupError(f"{redact(prefix)!r} cannot be listed; give a folder or an s3:// prefix.")

    def _attempt(self, uri: str, action: Callable[[Reader], T]) -> T:
        if not (reader := self._readers.get(_kind(uri))):
            detail = "" if self._readers else "none is set"
            raise _input_error("The photo", uri, FetchError(Reason.outside_photo_root, detail))
        # On another thread, because a read from a hung network disk cannot be interrupted.
        attempt = self._threads.submit(action, reader)
        try:
            return attempt.result(self._timeout_s)
        except TimeoutError:
            attempt.cancel()
            cause = FetchError(Reason.source_unavailable, f"it took more than {self._timeout_s:g} s")
        except FetchError as error:
            cause = error
        # Outside the handler, so that no client's exception, with its URL, is chained to this one.
        raise _input_error("The photo", uri, cause)


def _kind(uri: str) -> str | None:
    scheme = re.match(r"([a-z][a-z0-9+.-]*)://", uri, re.IGNORECASE)
    return _KINDS.get(scheme[1].lower() if scheme else "")


def _sidecar_uris(base: str | None) -> list[str]:
    stems = dict.fromkeys([base, re.sub(r"\.\w+\Z", "", base)]) if base else {}
    return [f"{stem}.xmp" for stem in stems]


def _input_error(subject: str, uri: str, error: FetchError) -> InputError:
    shown = redact(uri).partition("?")[0][:_MAX_QUOTED_CHARS]
    detail = f" ({error.detail})" if error.detail else ""
    message = f"{subject} {shown!r} {error.reason.value}{detail}."
    if error.reason is Reason.source_unavailable:
        return TransientError(error.reason.name, message)
    return InputError(
        error.reason.name, message, error.reason in (Reason.photo_missing, Reason.photo_forbidden)
    )
