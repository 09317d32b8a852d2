"""Photos on web servers, pre-signed S3 URLs included."""

import asyncio
import logging
import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import unquote

import httpx

from personrec.errors import SetupError
from personrec.photos.fetching import FetchError, Reason, check_size, is_under, steps_aside
from personrec.photos.redact import redact

_MAX_REDIRECTS = 5
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class WebReader:
    """Asynchronous inside, since only cancellation can hold a trickling server to a deadline."""

    def __init__(self, roots: Sequence[str], max_bytes: int, timeout_s: float) -> None:
        self._roots = [_root_segments(root) for root in roots]
        self._max_bytes, self._timeout_s = max_bytes, timeout_s
        self._loop = _event_loop()
        self._client = httpx.AsyncClient(
            headers={"Accept-Encoding": "identity", "User-Agent": "personrec"},
            # A cookie set for one user's photo must not go out with another's.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            timeout=None,
        )
        logging.getLogger("httpx").addFilter(_redact_record)
        logging.getLogger("httpcore").setLevel(logging.INFO)  # Its debug lines show every header.

    def read(self, user_id: str, uri: str) -> bytes:
        download = asyncio.wait_for(self._download(user_id, uri), self._timeout_s)
        try:
            return asyncio.run_coroutine_threadsafe(download, self._loop).result()
        except (httpx.InvalidURL, UnicodeError) as error:
            raise FetchError(Reason.bad_uri) from error
        except (httpx.HTTPError, zlib.error) as error:
            raise FetchError(Reason.source_unavailable, _without_quoting(error)) from error

    def sidecar_base(self, user_id: str, uri: str) -> str | None:
        return None if "?" in uri else uri.partition("#")[0]  # A signature is good for one object only.

    async def _download(self, user_id: str, uri: str) -> bytes:
        url = httpx.URL(uri)
        for _ in range(_MAX_REDIRECTS + 1):
            segments = _segments(url)
            if segments is None or not any(is_under(segments, root, user_id) for root in self._roots):
                raise FetchError(Reason.outside_photo_root, "" if url == uri else "it redirects elsewhere")
            async with self._client.stream("GET", url) as response:
                if response.next_request is None:
                    _check_status(response.status_code)
                    return await self._body(response)
                url = response.next_request.url
        raise FetchError(Reason.photo_missing, f"it redirects more than {_MAX_REDIRECTS} times")

    async def _body(self, response: httpx.Response) -> bytes:
        check_size(int(response.headers.get("Content-Length", 0)), self._max_bytes)
        # Some stores send a file compressed whatever was asked, and httpx would inflate it without a limit.
        compressed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip", "deflate")
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += inflater.decompress(chunk, self._max_bytes + 1 - len(body)) if compressed else chunk
            check_size(max(len(body), response.num_bytes_downloaded), self._max_bytes)
        return bytes(body)


def _segments(url: httpx.URL) -> list[str] | None:
    """The origin and then the path, or None for a URL that a server might read differently."""
    path = url.raw_path.partition(b"?")[0].decode()
    if url.userinfo or steps_aside(unquote(unquote(unquote(path)))):
        return None
    origin = f"{url.scheme}://{url.netloc.decode()}"
    return [origin, *(unquote(segment, errors="surrogateescape") for segment in path.split("/")[1:])]


def _root_segments(root: str) -> list[str]:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(root)
        segments = _segments(url)
        if segments and url.host and not (url.query or url.fragment or set(url.host) & set("{}%*")):
            return segments if segments[-1] else segments[:-1]
    raise SetupError(
        f"The photo root {redact(root)!r} is not of the form https://host/path, with no password or query."
    )


def _check_status(status: int) -> None:
    if status == 200:
        return
    if status in (408, 425, 429) or status >= 500:
        reason = Reason.source_unavailable
    elif status >= 400 and status not in (404, 410):
        reason = Reason.photo_forbidden
    else:
        reason = Reason.photo_missing
    raise FetchError(reason, f"HTTP {status}")


def _without_quoting(error: Exception) -> str:
    return (
        "its TLS certificate is not trusted" if "CERTIFICATE_VERIFY" in str(error) else type(error).__name__
    )


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="photo-web", daemon=True).start()
    return loop
