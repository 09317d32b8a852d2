"""A real S3 server on loopback: SeaweedFS where it is installed, otherwise moto."""

import json
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import boto3
import httpx
import obstore
from obstore.store import S3Store
from tenacity import retry, stop_after_delay, wait_fixed

from personrec_services.kafka.broker import free_ports
from tests.skipping import skip_unless_ci

_TOOLS = Path(__file__).parent.parent / ".cache" / "tools" / "bin"
_KEY, _SECRET = "test-access-key", "test-secret-key"


class S3Server:
    """One bucket. `env` holds the variables by which obstore finds it."""

    bucket = "photos"

    def __init__(self, tmp_dir: Path) -> None:
        port, *self._other_ports = free_ports(8)
        self.endpoint = f"http://127.0.0.1:{port}"
        self.env = {
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
        }
        tmp_dir.mkdir(parents=True, exist_ok=True)
        if weed := shutil.which("weed") or shutil.which("weed", path=_TOOLS):
            command = _seaweedfs(weed, tmp_dir, port, self._other_ports)
        elif find_spec("moto"):
            command = [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"]
        else:
            skip_unless_ci("There is no S3 server: install SeaweedFS (`weed`) or moto[server].")
        self.checks_keys = bool(weed)
        with (tmp_dir / "s3.log").open("wb") as log:
            self._process = subprocess.Popen(command, cwd=tmp_dir, stdout=log, stderr=log)

    def store(self) -> S3Store:
        """A client, for putting a test's objects in the bucket."""
        return S3Store(
            self.bucket,
            endpoint=self.endpoint,
            region="us-east-1",
            access_key_id=_KEY,
            secret_access_key=_SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def client(self, endpoint=None):
        keys = {"aws_access_key_id": _KEY, "aws_secret_access_key": _SECRET}
        return boto3.Session().client("s3", "us-east-1", endpoint_url=endpoint or self.endpoint, **keys)

    def pause(self) -> None:
        """Requests hang until `resume`."""
        self._process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        for port in self._other_ports:  # SeaweedFS has no option for where these go.
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()

    @retry(stop=stop_after_delay(60), wait=wait_fixed(0.1), reraise=True)
    def wait_until_writable(self) -> None:
        # moto wants the bucket made, and takes the request unsigned; SeaweedFS makes it on the first write.
        httpx.put(f"{self.endpoint}/{self.bucket}", trust_env=False)
        # A new SeaweedFS holds its second write until it is 15 seconds old: better here than in a test.
        for _ in range(2):
            obstore.put(self.store(), "probe", b"probe")
        obstore.delete(self.store(), "probe")


@contextmanager
def s3_server(tmp_dir: Path) -> Iterator[S3Server]:
    server = S3Server(tmp_dir.absolute())
    try:
        server.wait_until_writable()
        yield server
    finally:
        server.kill()


def _seaweedfs(weed: str, tmp_dir: Path, s3_port: int, other_ports: list[int]) -> list[str]:
    credentials = [{"accessKey": _KEY, "secretKey": _SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (tmp_dir / "s3.json").write_text(json.dumps({"identities": [identity]}))
    listeners = ["s3.port.grpc"]
    listeners += [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return [
        weed,
        "server",
        f"-dir={tmp_dir}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=32",
        "-volume.minFreeSpace=64MiB",
        "-filer.localSocket=filer.sock",
        "-s3",
        "-s3.config=s3.json",
        "-s3.localSocket=s3.sock",
        "-s3.port.iceberg=0",
        f"-s3.port={s3_port}",
        *(f"-{name}={port}" for name, port in zip(listeners, other_ports, strict=True)),
    ]
