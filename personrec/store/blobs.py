"""Named bytes on a disk or in S3, with an atomic create-if-absent."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Protocol

import obstore.exceptions
from obstore.store import S3Store
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from personrec.errors import SetupError
from personrec.photos.redact import redact
from personrec.photos.s3 import check_s3_endpoint


class StoreUnavailableError(Exception):
    """A transient fault: a full disk, a lost mount, an unreachable S3."""


@dataclass(frozen=True, slots=True)
class Blob:
    name: str
    """Relative to the folder listed."""
    size_bytes: int
    modified_s: float


class Blobs(Protocol):
    """Each method raises StoreUnavailableError on a fault."""

    def create(self, path: str, content: bytes) -> bool:
        """Write durably and whole, unless the path is taken."""

    def put(self, path: str, content: bytes) -> None: ...

    def get(self, path: str) -> bytes | None: ...

    def list(self, folder: str) -> list[Blob]:
        """Everything below the folder, unfinished writes included."""

    def folders(self, folder: str) -> Sequence[str]: ...

    def delete(self, paths: Sequence[str]) -> None: ...


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (OSError, obstore.exceptions.BaseError) as error:
        raise StoreUnavailableError(redact(str(error).partition("\n")[0])) from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _link(staged: Path, final: Path) -> None:
    try:
        final.hardlink_to(staged)
    except FileNotFoundError:  # A later writer swept our file away, so the name is as good as taken.
        raise FileExistsError from None


def _described(entry: os.DirEntry[str]) -> Blob:
    """A file that has just gone stays in its listing, which lacks whatever has taken its place."""
    with _faults(), suppress(FileNotFoundError):
        return Blob(entry.name, entry.stat().st_size, entry.stat().st_mtime)
    return Blob(entry.name, 0, time.time())


class DiskBlobs:
    """Syncs each file and its folder. The folders it makes are private to their owner and group."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._had_content = False

    def _check_root(self) -> None:
        """A store that has gone missing, or left its mount point bare, is not an empty store."""
        with os.scandir(self._root) as entries:
            if self._had_content and not any(entries):
                raise OSError(f"{self._root} has become empty")

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            if folder.parent == self._root:
                self._check_root()
            self._make_folder(folder.parent)
            with suppress(FileExistsError):
                folder.mkdir(mode=0o770)
            _sync(folder.parent)

    # A rival may remove the folder once it is empty, or sweep our unfinished file away.
    @retry(retry=retry_if_exception_type(FileNotFoundError), stop=stop_after_attempt(8), reraise=True)
    def _write(self, path: str, content: bytes, publish: Callable[[Path, Path], object]) -> None:
        final = self._root / path
        staged = final.with_name(f".{uuid.uuid4().hex}.tmp")
        self._make_folder(final.parent)
        try:
            with staged.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            publish(staged, final)
        finally:
            staged.unlink(missing_ok=True)
        _sync(final.parent)

    def create(self, path: str, content: bytes) -> bool:
        with _faults(), suppress(FileExistsError):
            self._write(path, content, _link)
            return True
        return False

    def put(self, path: str, content: bytes) -> None:
        with _faults():
            self._write(path, content, os.replace)

    def get(self, path: str) -> bytes | None:
        with _faults(), suppress(FileNotFoundError):
            return (self._root / path).read_bytes()
        return None

    def _entries(self, folder: str) -> Sequence[os.DirEntry[str]]:
        with _faults():
            with suppress(FileNotFoundError):
                entries = [*os.scandir(self._root / folder)]
                self._had_content = True
                return entries
            self._check_root()
        return []

    def list(self, folder: str) -> list[Blob]:
        found = []
        for entry in self._entries(folder):
            if entry.is_dir():
                below = self.list(f"{folder}/{entry.name}")
                found += [replace(blob, name=f"{entry.name}/{blob.name}") for blob in below]
            else:
                found.append(_described(entry))
        return found

    def folders(self, folder: str) -> Sequence[str]:
        return [entry.name for entry in self._entries(folder) if entry.is_dir()]

    def delete(self, paths: Sequence[str]) -> None:
        with _faults():
            for path in paths:
                (self._root / path).unlink(missing_ok=True)
            for folder in {(self._root / path).parent for path in paths} - {self._root}:
                with suppress(FileNotFoundError):
                    _sync(folder)
                with suppress(OSError):  # Not empty.
                    folder.rmdir()


class S3Blobs:
    """Configured by the usual AWS_* variables."""

    def __init__(self, url: str) -> None:
        retries = {"max_retries": 2, "retry_timeout": timedelta(seconds=15)}
        self._s3 = S3Store.from_url(url, retry_config=retries)  # type: ignore[arg-type]

    def create(self, path: str, content: bytes) -> bool:
        with _faults(), suppress(obstore.exceptions.AlreadyExistsError):
            self._s3.put(path, content, mode="create")
            return True
        return False

    def put(self, path: str, content: bytes) -> None:
        with _faults():
            self._s3.put(path, content)

    def get(self, path: str) -> bytes | None:
        with _faults(), suppress(FileNotFoundError):
            return bytes(self._s3.get(path).bytes())
        return None

    def list(self, folder: str) -> list[Blob]:
        with _faults():
            return [
                Blob(
                    entry["path"].removeprefix(f"{folder}/"),
                    entry["size"],
                    entry["last_modified"].timestamp(),
                )
                for entry in self._s3.list(folder).collect()
            ]

    def folders(self, folder: str) -> Sequence[str]:
        with _faults():
            prefixes = self._s3.list_with_delimiter(folder)["common_prefixes"]
        return [prefix.removeprefix(f"{folder}/") for prefix in prefixes]

    def delete(self, paths: Sequence[str]) -> None:
        if paths:
            with _faults():
                self._s3.delete([*paths])


def open_blobs(location: str) -> Blobs:
    if location.startswith("s3://"):
        check_s3_endpoint()
        with _faults():
            return S3Blobs(location)
    if "://" in location:
        raise SetupError(f"The store {redact(location)} is neither a folder nor s3://bucket/prefix.")
    return DiskBlobs(Path(location).expanduser().absolute())
