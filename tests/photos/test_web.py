import datetime
import gzip
import ipaddress
import logging
import ssl
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from personrec.errors import InputError, TransientError
from personrec.photos.source import PhotoSource
from tests.photos.pictures import failure_of


@pytest.fixture
def source(site):
    return PhotoSource([f"{site.url}/photos/{{user_id}}/"], max_bytes=1000)


def test_a_signed_url_goes_out_unchanged(site, source):
    path = "/photos/Zo%C3%AB/a%2Fb%20c+d.jpg"
    assert source.fetch("Zoë", site.serve(path) + "?X-Amz-Credential=a%2Fb&s=x+y%3D") == b"photo"
    assert site.requests[0].path == path + "?X-Amz-Credential=a%2Fb&s=x+y%3D"


def test_threads_share_a_source(site, source):
    uris = [site.serve(f"/photos/u1/{n}", body=b"%d" % n) for n in range(20)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda uri: int(source.fetch("u1", uri)), uris)) == list(range(20))


@pytest.mark.parametrize(
    "path",
    [
        "u2/a",
        "u10/a",
        "u1/../u2/a",
        "u1/%2e%2e/u2/a",
        "u1/..%2fu2/a",
        "u1/%252e%252e/u2/a",
        "u1/..%5cu2/a",
        "u1/..;/u2/a",
        "u1%2F..%2Fu2/a",
        "../photos-old/u1/a",
    ],
)
def test_the_root_holds_against_paths(site, source, path):
    assert failure_of(source.fetch, "u1", f"{site.url}/photos/{path}").reason == "outside_photo_root"
    assert not site.requests


def test_the_root_holds_against_other_origins(site, make_site):
    other, here = make_site(), site.url.removeprefix("http://")
    source = PhotoSource([site.url, other.url.replace("http:", "https:")])
    for origin in (other.url, f"https://{here}", f"http://me@{here}", other.url.replace("//", f"//{here}@")):
        assert failure_of(source.fetch, "u1", f"{origin}/a").reason == "outside_photo_root"
    assert not site.requests and not other.requests


def test_redirects_are_followed_only_within_the_roots(site, make_site, source):
    def redirect(target):
        return site.serve("/photos/u1/moved", 302, headers={"Location": target, "Set-Cookie": "session=1"})

    site.serve("/photos/u1/a")
    assert source.fetch("u1", redirect("a")) == b"photo"
    for target in (make_site().serve("/photos/u1/a"), site.serve("/photos/u2/a"), "../u2/a"):
        assert failure_of(source.fetch, "u1", redirect(target)).reason == "outside_photo_root"
    assert "redirects more than" in failure_of(source.fetch, "u1", redirect("moved")).message
    assert all("u2" not in request.path and "Cookie" not in request.headers for request in site.requests)


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (404, "photo_missing"),
        (401, "photo_forbidden"),
        (403, "photo_forbidden"),
        (429, "source_unavailable"),
        (503, "source_unavailable"),
    ],
)
def test_statuses(site, source, status, reason):
    with pytest.raises(InputError) as raised:
        source.fetch("u1", site.serve("/photos/u1/a", status))
    assert (raised.value.failure.reason, raised.value.failure.retryable) == (reason, True)
    assert isinstance(raised.value, TransientError) == (reason == "source_unavailable")
    assert len(site.requests) == 1


def test_a_broken_or_refused_connection_is_passing(site, source):
    uri = site.serve("/photos/u1/a", headers={"Content-Length": 500})
    assert failure_of(source.fetch, "u1", uri).reason == "source_unavailable"
    site.shutdown()
    site.server_close()
    assert failure_of(source.fetch, "u1", uri).reason == "source_unavailable"


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_a_trickling_server_is_hung_up_on(site, start):
    hung_up = threading.Event()

    def trickle(handler):
        handler.wfile.write(start)
        try:
            while True:
                handler.wfile.write(b"x")
                time.sleep(0.02)
        finally:
            hung_up.set()

    site.routes["/a"] = trickle
    with pytest.raises(TransientError):
        PhotoSource([site.url], timeout_s=0.5).fetch("u1", f"{site.url}/a")
    assert hung_up.wait(30)


@pytest.mark.parametrize(("encode", "headers"), [(bytes, {}), (gzip.compress, {"Content-Encoding": "gzip"})])
def test_the_size_limit_is_exact(site, source, encode, headers):
    assert source.fetch("u1", site.serve("/photos/u1/a", 200, encode(bytes(1000)), headers)) == bytes(1000)
    uri = site.serve("/photos/u1/a", 200, encode(bytes(1001)), headers)
    assert failure_of(source.fetch, "u1", uri).reason == "file_too_large"


def test_secrets_reach_no_message_or_log(site, source, caplog):
    caplog.set_level(logging.DEBUG)
    site.routes["/photos/u1/echo"] = lambda handler: handler.wfile.write(handler.path.encode() + b"\r\n\r\n")
    for uri in (
        site.serve("/photos/u1/forbidden", 403),
        site.serve("/photos/u1/moved", 302, headers={"Location": "absent?s=hunter2"}),
        site.serve("/photos/u1/lost", 302, headers={"Location": "http://127.0.0.1:port/?s=hunter2"}),
        f"{site.url}/photos/u1/echo",
        f"{site.url}/photos/u1/a space",
        f"{site.url}/photos/u1/a\nbreak",
        site.url.replace("//", "//me:hunter2@"),
    ):
        signed = f"{uri}?s=hunter2"
        with pytest.raises(InputError) as raised:
            source.fetch("u1", signed)
        assert raised.value.__context__ is None
        assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert "/photos/u1/forbidden" in caplog.text and "hunter2" not in caplog.text


def test_sidecars(site, source):
    site.serve("/photos/u1/a.xmp", body=b"names")
    assert source.sidecar("u1", f"{site.url}/photos/u1/a.jpg") == b"names"
    assert source.sidecar("u1", f"{site.url}/photos/u1/a.jpg?signature=1") is None
    site.serve("/photos/u1/a.jpg.xmp", 503)
    with pytest.raises(TransientError):
        source.sidecar("u1", f"{site.url}/photos/u1/a.jpg")


def test_https_needs_a_trusted_certificate(make_site, tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "site.pem").write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "site.pem")
    site = make_site(tls)
    assert "certificate" in failure_of(PhotoSource([site.url]).fetch, "u1", site.serve("/a")).message
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
    assert PhotoSource([site.url]).fetch("u1", f"{site.url}/a") == b"photo"
