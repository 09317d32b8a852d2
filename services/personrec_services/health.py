"""The HTTP endpoints of a long-running command: /metrics, /healthz and /readyz."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest

from personrec.errors import SetupError
from personrec_services.settings import DaemonSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Health:
    live: bool = True
    ready: bool = False
    metrics: Iterable[Metric] = ()

    def collect(self) -> Iterable[Metric]:
        return self.metrics


@contextmanager
def health_endpoints(settings: DaemonSettings, health: Callable[[], Health]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            now, path = health(), self.path.partition("?")[0]
            well = {"/metrics": True, "/healthz": now.live, "/readyz": now.ready}.get(path)
            body = generate_latest(now) if path == "/metrics" else b"ok\n" if well else b"no\n"
            self.send_response(404 if well is None else 200 if well else 503)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((settings.http_host, settings.http_port), Handler)
    except OSError as error:
        where = f"{settings.http_host}:{settings.http_port}"
        raise SetupError(
            f"Cannot listen on {where} ({error.strerror}); choose another --http-port."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log.info("Serving metrics and probes", extra={"port": server.server_port})
        try:
            yield
        finally:
            server.shutdown()
