"""Photos in S3 or a look-alike, reached as the AWS_* variables say."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from obstore.exceptions import BaseError, NotFoundError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from personrec.errors import SetupError
from personrec.photos.fetching import (
    FetchError,
    Listed,
    Reason,
    Versions,
    check_size,
    is_hidden,
    is_sidecar,
    is_under,
    steps_aside,
)
from personrec.photos.redact import redact

_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}")
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~-]*)?", re.ASCII)
_ENDPOINT_NAMES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_MAX_KEY_BYTES = 1024
_REFUSALS = (PermissionDeniedError, UnauthenticatedError, NoCredentialsError)


class S3Reader:
    """A key is taken letter for letter, as the AWS command line takes it: nothing in it is an escape."""

    def __init__(self, roots: Sequence[str], max_bytes: int, timeout_s: float) -> None:
        self._roots = [_prefix_segments(root) for root in roots]
        self._stores = {root[0]: _store(root[0], timeout_s, retries=0) for root in self._roots}
        self._max_bytes = max_bytes
        self._timeout_s = timeout_s

    def read(self, user_id: str, uri: str) -> bytes:
        bucket, key = self._locate(user_id, uri)
        with _explained():
            if "" in key.split("/"):  # obstore cannot spell a key with an empty segment.
                answer = self._client.get_object(Bucket=bucket, Key=key)
                with answer["Body"] as body:
                    check_size(answer["ContentLength"], self._max_bytes)
                    return bytes(body.read())
            response = self._stores[bucket].get(key)
            check_size(response.meta["size"], self._max_bytes)  # The client reads no more than was declared.
            return bytes(response.bytes())

    def versions(self, user_id: str, uri: str) -> Versions:
        bucket, key = self._locate(user_id, uri)
        found = []
        with _explained("listing its versions needs s3:ListBucketVersions"):
            for page in self._client.get_paginator("list_object_versions").paginate(
                Bucket=bucket, Prefix=key
            ):
                found += [entry for entry in page.get("Versions", ()) if entry["Key"] == key]
                if page.get("NextKeyMarker") != key:  # Longer keys come after it.
                    break
        return Versions(
            len(found), next((each["ETag"].strip('"') for each in found if each["IsLatest"]), None)
        )

    def sidecar_base(self, user_id: str, uri: str) -> str:
        return uri

    @cached_property
    def _client(self) -> Any:
        return _boto_client(self._timeout_s, retries=0)

    def _locate(self, user_id: str, uri: str) -> tuple[str, str]:
        segments = _segments(uri)
        key = "/".join(segments[1:])
        if steps_aside(key) or not any(is_under(segments, root, user_id) for root in self._roots):
            raise FetchError(Reason.outside_photo_root)
        if not key or key.endswith("/") or len(key.encode(errors="replace")) > _MAX_KEY_BYTES:
            raise FetchError(Reason.bad_uri)
        return segments[0], key


def list_prefix(prefix: str, timeout_s: float) -> Iterator[Listed]:
    """In order of key, a page at a time."""
    bucket, *folders = _prefix_segments(prefix)
    # The caller cannot resume a listing, so each page is retried here.
    pages = _boto_client(timeout_s, retries=5).get_paginator("list_objects_v2")
    with _explained():
        for page in pages.paginate(Bucket=bucket, Prefix="".join(f"{folder}/" for folder in folders)):
            for entry in page.get("Contents", ()):
                below = entry["Key"].split("/")[len(folders) :]
                # Empty objects are the markers that consoles make for folders.
                if entry["Size"] and not any(map(is_hidden, below)) and not is_sidecar(below[-1]):
                    uri, etag = f"s3://{bucket}/{entry['Key']}", entry.get("ETag", "").strip('"')
                    yield Listed(uri, "/".join(below), entry["Size"], entry["LastModified"], etag)


def check_s3_endpoint() -> None:
    """obstore panics at the first request on a malformed endpoint, and fails like an outage on plain HTTP."""
    for name in _ENDPOINT_NAMES:
        endpoint = os.environ.get(name)
        if endpoint is not None and not _ENDPOINT.fullmatch(endpoint):
            raise SetupError(f"{name} must be of the form https://host or https://host:port.")
        if endpoint and endpoint.startswith("http:") and not _is_set("AWS_ALLOW_HTTP"):
            raise SetupError(f"{name} is not encrypted: use https://, or set AWS_ALLOW_HTTP=true.")


def _is_set(name: str) -> bool:
    return os.environ.get(name, "").lower() in ("1", "true", "on", "yes", "y")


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


def _boto_client(timeout_s: float, retries: int) -> Any:
    """For what obstore cannot do: it has no versions, and one odd key fails its whole page of a listing."""
    import boto3  # Slow to import, and most runs never need it.
    from botocore import UNSIGNED
    from botocore.config import Config

    check_s3_endpoint()
    config = Config(
        connect_timeout=timeout_s,
        read_timeout=timeout_s,
        retries={"mode": "standard", "max_attempts": retries},
        signature_version=UNSIGNED if _is_set("AWS_SKIP_SIGNATURE") else None,
    )
    endpoint = next(filter(None, map(os.environ.get, _ENDPOINT_NAMES)), None)
    with _explained():
        return boto3.Session().client(
            "s3", os.environ.get("AWS_REGION"), endpoint_url=endpoint, config=config
        )


@contextmanager
def _explained(if_forbidden: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FetchError(Reason.bad_uri) from error
    except (BaseError, OSError, BotoCoreError, ClientError) as error:
        found = re.search(r"(?:<Code>|An error occurred \()(\w{1,64})[<)]", str(error))
        code = found[1] if found else ""
        status = error.response["ResponseMetadata"]["HTTPStatusCode"] if isinstance(error, ClientError) else 0
        details = [f"S3 answered {code}"] if code else []
        if isinstance(error, FileNotFoundError | NotFoundError) or status == 404 or code == "NoSuchBucket":
            reason = Reason.photo_missing
        elif isinstance(error, _REFUSALS) or status in (401, 403) or "403 Forbidden" in str(error):
            reason, details = Reason.photo_forbidden, [*details, if_forbidden]
        else:
            reason = Reason.source_unavailable
        raise FetchError(reason, "; ".join(filter(None, details))) from error
