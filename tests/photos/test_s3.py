import uuid
from datetime import timedelta

import obstore
import pytest
from moto.server import ThreadedMotoServer

from personrec.errors import SetupError, TransientError
from personrec.photos.source import PhotoSource
from tests.photos.pictures import failure_of

KEYS = ["u1/a.jpg", "u1/a.xmp", "u1/.trash/b.jpg", "u1/é 50%25+?#[1].jpg", "u10/a.jpg"]


@pytest.fixture
def prefix(s3, monkeypatch):
    """Each object holds its own key."""
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    prefix = uuid.uuid4().hex
    for key in KEYS:
        obstore.put(s3.store(), f"{prefix}/{key}", key.encode())
    return prefix


@pytest.fixture
def root(s3, prefix):
    return f"s3://{s3.bucket}/{prefix}"


def test_what_is_listed_can_be_fetched(root):
    source = PhotoSource([f"{root}/{{user_id}}/"])
    listed = list(source.list(f"{root}/u1"))
    assert [entry.name for entry in listed] == ["a.jpg", "é 50%25+?#[1].jpg"]
    for entry in listed:
        data = source.fetch("u1", entry.uri)
        assert data == f"u1/{entry.name}".encode()
        assert entry.size == len(data) and entry.etag and entry.modified.tzinfo
    assert [source.sidecar("u1", entry.uri) for entry in listed] == [b"u1/a.xmp", None]


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("u10/a.jpg", "outside_photo_root"),
        ("u1/../u10/a.jpg", "outside_photo_root"),
        ("u1/%2e%2e/u10/a.jpg", "photo_missing"),
        ("u1/absent.jpg", "photo_missing"),
        ("u1/a.jpg/", "bad_uri"),
        ("u1/a\n.jpg", "bad_uri"),
        ("u1/\ud800.jpg", "bad_uri"),
        ("u1/a.jpg", "file_too_large"),
    ],
    ids=ascii,
)
def test_what_cannot_be_read_has_its_reason(root, key, reason):
    source = PhotoSource([f"{root}/{{user_id}}"], max_bytes=7)
    assert failure_of(source.fetch, "u1", f"{root}/{key}").reason == reason


def test_odd_keys_stop_no_listing_and_one_with_two_slashes_is_read(s3, monkeypatch):
    """On moto, since SeaweedFS tidies such keys away."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        for name, value in {**s3.env, "AWS_ENDPOINT_URL": endpoint}.items():
            monkeypatch.setenv(name, value)
        client = s3.client(endpoint)
        client.create_bucket(Bucket="odd")
        for key in ("u/a.jpg", "u//b.jpg", "u/./c.jpg", "u/z.jpg"):
            client.put_object(Bucket="odd", Key=key, Body=key.encode())
        source = PhotoSource(["s3://odd/{user_id}"])

        read = [source.fetch("u", entry.uri) for entry in source.list("s3://odd")]
    finally:
        server.stop()
    assert read == [b"u//b.jpg", b"u/a.jpg", b"u/z.jpg"]


def test_a_pre_signed_url(s3, prefix):
    url = obstore.sign(s3.store(), "GET", f"{prefix}/u1/a.jpg", timedelta(minutes=5))
    assert PhotoSource([f"{s3.endpoint}/{s3.bucket}"]).fetch("u1", url) == b"u1/a.jpg"


def test_wrong_keys(s3, root, monkeypatch):
    if not s3.checks_keys:
        pytest.skip("moto accepts any key.")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    source = PhotoSource([root])
    failure = failure_of(source.fetch, "u1", f"{root}/u1/a.jpg")
    assert (failure.reason, failure.retryable) == ("photo_forbidden", True)
    with pytest.raises(SetupError, match="SignatureDoesNotMatch"):
        list(source.list(root))


def test_an_outage_is_passing(s3, root):
    s3.pause()
    try:
        with pytest.raises(TransientError):
            PhotoSource([root], timeout_s=0.3).fetch("u1", f"{root}/u1/a.jpg")
    finally:
        s3.resume()
    assert PhotoSource([root]).fetch("u1", f"{root}/u1/a.jpg") == b"u1/a.jpg"


def test_a_server_error_is_passing_and_not_quoted(site, root, prefix, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
    site.serve(
        f"/{s3.bucket}/{prefix}/a.jpg", 503, b"<Error><Code>SlowDown</Code><Token>hunter2</Token></Error>"
    )
    with pytest.raises(TransientError, match="SlowDown") as raised:
        PhotoSource([root]).fetch("u1", f"{root}/a.jpg")
    assert "hunter2" not in str(raised.value)
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_ENDPOINT_URL", "127.0.0.1:9000"), ("AWS_ALLOW_HTTP", "false")]
)
def test_an_unusable_endpoint_is_a_setup_error(root, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=name):
        PhotoSource([root])
