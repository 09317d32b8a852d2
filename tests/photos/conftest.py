"""A web server on loopback, whose answers each test scripts."""

import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        with suppress(ConnectionError):
            self.server.routes.get(self.path.partition("?")[0], lambda h: h.answer(404))(self)

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.routes, self.requests = {}, []

    def serve(self, path, status=200, body=b"photo", headers=None):
        self.routes[path] = lambda handler: handler.answer(status, body, headers)
        return self.url + path


@contextmanager
def running_site(tls):
    with Site(tls) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture
def make_site(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as sites:
        yield lambda tls=None: sites.enter_context(running_site(tls))


@pytest.fixture
def site(make_site):
    return make_site()
