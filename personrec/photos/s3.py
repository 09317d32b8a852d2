"""Photos in S3 or a look-alike, reached as the AWS_* variables say."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from obstore.exceptions import BaseError, NotFoundError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from personrec.errors import SetupError
from personrec.photos.fetching import (
    FetchError,
    Listed,
    Reason,
    check_size,
    is_hidden,
    is_sidecar,
    is_under,
    steps_aside,
)
from personrec.photos.redact import redact

_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}")
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~-]*)?", re.ASCII)
_MAX_KEY_BYTES = 1024


class S3Reader:
    """A key is taken letter for letter, as the AWS command line takes it: nothing in it is an escape."""

    def __init__(self, roots: Sequence[str], max_bytes: int, timeout_s: float) -> None:
        self._roots = [_prefix_segments(root) for root in roots]
        self._stores = {root[0]: _store(root[0], timeout_s, retries=0) for root in self._roots}
        self._max_bytes = max_bytes

    def read(self, user_id: str, uri: str) -> bytes:
        segments = _segments(uri)
        key = "/".join(segments[1:])
        if steps_aside(key) or not any(is_under(segments, root, user_id) for root in self._roots):
            raise FetchError(Reason.outside_photo_root)
        if not key or "" in segments or len(key.encode(errors="replace")) > _MAX_KEY_BYTES:
            raise FetchError(Reason.bad_uri)
        with _explained():
            response = self._stores[segments[0]].get(key)
            check_size(response.meta["size"], self._max_bytes)  # The client reads no more than was declared.
            return bytes(response.bytes())

    def sidecar_base(self, user_id: str, uri: str) -> str:
        return uri


def list_prefix(prefix: str, timeout_s: float) -> Iterator[Listed]:
    """In order of key, a page at a time."""
    bucket, *folders = _prefix_segments(prefix)
    with _explained():
        # The caller cannot resume a listing, so each page is retried here.
        for page in _store(bucket, timeout_s, retries=5).list("/".join(folders) or None, chunk_size=1000):
            for entry in page:
                below = entry["path"].split("/")[len(folders) :]
                # Empty objects are the markers that consoles make for folders.
                if entry["size"] and below and not any(map(is_hidden, below)) and not is_sidecar(below[-1]):
                    uri, etag = f"s3://{bucket}/{entry['path']}", (entry["e_tag"] or "").strip('"')
                    yield Listed(uri, "/".join(below), entry["size"], entry["last_modified"], etag)


def check_s3_endpoint() -> None:
    """obstore panics at the first request on a malformed endpoint, and fails like an outage on plain HTTP."""
    plain_allowed = os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("1", "true", "on", "yes", "y")
    for name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        endpoint = os.environ.get(name)
        if endpoint is not None and not _ENDPOINT.fullmatch(endpoint):
            raise SetupError(f"{name} must be of the form https://host or https://host:port.")
        if endpoint and endpoint.startswith("http:") and not plain_allowed:
            raise SetupError(f"{name} is not encrypted: use https://, or set AWS_ALLOW_HTTP=true.")


def _segments(uri: str) -> list[str]:
    return uri.partition("://")[2].split("/")


def _prefix_segments(prefix: str) -> list[str]:
    segments = _segments(prefix.rstrip("/"))
    if not _BUCKET.fullmatch(segments[0]) or "" in segments or steps_aside(prefix):
        raise SetupError(f"The photo root {redact(prefix)!r} is not of the form s3://bucket/prefix.")
    return segments


def _store(bucket: str, timeout_s: float, retries: int) -> S3Store:
    check_s3_endpoint()
    try:
        # Not as `client_options`, which would displace AWS_ALLOW_HTTP and the proxy variables.
        timeout: dict[str, Any] = {"timeout": f"{round(timeout_s * 1000)}ms"}
        return S3Store(bucket, retry_config={"max_retries": retries}, **timeout)
    except (BaseError, ValueError):
        raise SetupError(f"No client can be made for s3://{bucket}; check the AWS_* variables.") from None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FetchError(Reason.bad_uri) from error
    except (BaseError, OSError) as error:
        code = re.search(r"<Code>(\w{1,64})</Code>", str(error))
        if isinstance(error, FileNotFoundError | NotFoundError) or (code and code[1] == "NoSuchBucket"):
            reason = Reason.photo_missing
        elif isinstance(error, PermissionDeniedError | UnauthenticatedError) or "403 Forbidden" in str(error):
            reason = Reason.photo_forbidden
        else:
            reason = Reason.source_unavailable
        raise FetchError(reason, f"S3 answered {code[1]}" if code else "") from error
