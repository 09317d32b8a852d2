"""Starts a private local Ray, or attaches to a cluster. Nothing may import Ray before this has run."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from personrec.errors import SetupError

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DEDUP_LOGS": "0", "RAY_DISABLE_WORKER_LOG_PREFIX": "1"}
_OBJECT_STORE_BYTES = 2**30
# A socket's path has 103 bytes on macOS, and Ray adds about 65.
_MAX_FOLDER_BYTES = 32


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    os.environ.update(_QUIET)
    with _attached(address) if address else _local():
        yield


@contextmanager
def _attached(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        cause = str(error).partition("\n")[0]
        raise SetupError(
            f"Cannot attach to Ray at {address} ({cause}); check --ray-address and its token."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _short(folder: str) -> Iterator[str]:
    """A path to the folder that leaves room for Ray's sockets. What Ray spills there stays under TMPDIR."""
    if len(os.fsencode(folder)) <= _MAX_FOLDER_BYTES:
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="pr", dir="/tmp") as links:
        (link := Path(links, "ray")).symlink_to(folder)
        yield str(link)


@contextmanager
def _local() -> Iterator[None]:
    before = dict(os.environ)
    with (
        tempfile.TemporaryDirectory(prefix="pr", ignore_cleanup_errors=True) as folder,
        _short(folder) as home,
    ):
        # Without this file in its home, a head node asks cloud metadata addresses where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            HOME=home,
            HF_HOME=HF_HOME,
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Keeps every listener on loopback.
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
        )
        import ray

        try:
            ray.init(
                "local",
                include_dashboard=False,
                logging_level=logging.ERROR,
                object_store_memory=_OBJECT_STORE_BYTES,
                _temp_dir=home,
            )
            yield
        finally:
            ray.shutdown()
            os.environ.clear()
            os.environ.update(before)
