import errno
import os
import threading

import pytest

from personrec.errors import SetupError, TransientError
from personrec.photos.source import PhotoSource, is_photo_name
from tests.photos.pictures import failure_of


@pytest.fixture
def root(tmp_path):
    """Each file holds its own path."""
    for name in ("photos/u1/a.jpg", "photos/u1/sub/b.jpg", "photos/u10/a.jpg", "photos-old/a.jpg", "secret"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path / "photos"


@pytest.fixture
def source(root):
    return PhotoSource([str(root)])


@pytest.mark.parametrize(
    "uri",
    [
        "{}/u1/a.jpg",
        "u1/a.jpg",
        "u10/../u1/a.jpg",
        "file://{}/u1/%61.jpg",
        "file://localhost{}/u1/a.jpg",
        "file:{}/u1/a.jpg",
    ],
)
def test_ways_to_name_a_file(source, root, uri):
    assert source.fetch("u1", uri.format(root)) == b"photos/u1/a.jpg"


def test_a_plain_path_has_no_escapes(source, root):
    (root / "50%25 é?#.jpg").write_text("odd")
    assert source.fetch("u1", "50%25 é?#.jpg") == b"odd"


def test_with_no_root_nothing_is_read(root):
    assert failure_of(PhotoSource([]).fetch, "u1", f"{root}/u1/a.jpg").reason == "outside_photo_root"


def test_a_relative_path_is_in_the_first_root_that_has_it(root):
    source = PhotoSource([f"{root}/u10", (root / "u1").as_uri()])
    assert source.fetch("u1", "a.jpg") == b"photos/u10/a.jpg"
    assert source.fetch("u1", "sub/b.jpg") == b"photos/u1/sub/b.jpg"


@pytest.mark.parametrize(
    "uri",
    [
        "../secret",
        "../absent",
        "{}/../secret",
        "file://{}/%2e%2e/secret",
        "file://{}/..%2Fsecret",
        "{}-old/a.jpg",
        "link",
        "up/secret",
        "s3://photos/a.jpg",
    ],
)
def test_the_root_holds(source, root, uri):
    (root / "link").symlink_to(root.parent / "secret")
    (root / "up").symlink_to(root.parent)
    failure = failure_of(source.fetch, "u1", uri.format(root))
    assert (failure.reason, failure.retryable) == ("outside_photo_root", False)


def test_links_to_and_within_the_root_are_followed(root):
    (root.parent / "mount").symlink_to(root)
    (root / "link").symlink_to("u1/a.jpg")
    assert (
        PhotoSource([f"{root.parent}/mount"]).fetch("u1", f"{root.parent}/mount/link") == b"photos/u1/a.jpg"
    )


def test_a_link_swapped_in_after_the_check_is_not_followed(source, root, monkeypatch):
    realpath = os.path.realpath

    def then_swap(path):
        resolved = realpath(path)
        (root / "u1").rename(root / "was")
        (root / "u1").symlink_to(root.parent / "photos-old")
        return resolved

    monkeypatch.setattr(os.path, "realpath", then_swap)
    assert failure_of(source.fetch, "u1", "u1/a.jpg").reason == "photo_missing"


@pytest.mark.parametrize("user_id", ["u1", "Zoë 李", "%2e%2e", "{user_id}", "*"])
def test_a_user_reads_their_own_folder_only(root, user_id):
    source = PhotoSource([f"{root}/{{user_id}}"])
    (root / user_id).mkdir(exist_ok=True)
    (root / user_id / "mine.jpg").write_text("mine")
    assert source.fetch(user_id, "mine.jpg") == b"mine"
    assert failure_of(source.fetch, user_id, f"{root}/u10/a.jpg").reason == "outside_photo_root"


@pytest.mark.parametrize(
    "user_id", ["", ".", "..", "u1/sub", "u1/", "x/../u1", "/", "u1\0", "u" * 10_000, "alias"]
)
def test_no_id_reaches_another_users_folder(root, user_id):
    (root / "alias").symlink_to("u1")
    source = PhotoSource([f"{root}/{{user_id}}"])
    for uri in (f"{root}/u1/sub/b.jpg", "b.jpg", "sub/b.jpg", "u1/sub/b.jpg"):
        assert failure_of(source.fetch, user_id, uri).reason in ("outside_photo_root", "bad_uri")


@pytest.mark.parametrize(
    ("uri", "reason", "retryable"),
    [
        ("absent.jpg", "photo_missing", True),
        ("u1", "not_a_file", False),
        ("pipe", "not_a_file", False),
        ("loop", "not_a_file", False),
        ("", "bad_uri", False),
        ("a\0.jpg", "bad_uri", False),
        ("\ud800.jpg", "bad_uri", False),
        ("x" * 300, "bad_uri", False),
        ("file://elsewhere/a.jpg", "bad_uri", False),
    ],
    ids=ascii,
)
def test_what_cannot_be_read_has_its_reason(source, root, uri, reason, retryable):
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    failure = failure_of(source.fetch, "u1", uri)
    assert (failure.reason, failure.retryable) == (reason, retryable)
    assert failure.message.isprintable()


@pytest.mark.parametrize(
    ("code", "reason"), [(errno.EIO, "source_unavailable"), (errno.EACCES, "photo_forbidden")]
)
def test_disk_errors(source, monkeypatch, code, reason):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fdopen", fail)
    assert failure_of(source.fetch, "u1", "u1/a.jpg").reason == reason


def test_a_hung_disk_meets_the_deadline(root, monkeypatch):
    mended = threading.Event()
    monkeypatch.setattr(os, "fdopen", lambda *_, **__: mended.wait())
    try:
        with pytest.raises(TransientError):
            PhotoSource([str(root)], timeout_s=0.1).fetch("u1", "u1/a.jpg")
    finally:
        mended.set()


@pytest.mark.parametrize(
    "bad",
    [
        "",
        "ROOT/absent",
        "ROOT/u1/a.jpg",
        "ROOT/{user}",
        "ROOT/{user_id}/..",
        "file://host/photos",
        "ftp://127.0.0.1/photos",
        "s3://",
        "s3://{user_id}/photos",
        "s3://photos/a/../b",
        "s3://key:hunter2@photos",
        "https://",
        "https://127.0.0.1:port/",
        "https://{user_id}.invalid/",
        "https://me:hunter2@127.0.0.1/",
        "https://127.0.0.1/?sig=hunter2",
    ],
)
def test_a_bad_root_is_a_setup_error(root, bad):
    with pytest.raises(SetupError) as raised:
        PhotoSource([bad.replace("ROOT", str(root))])
    assert "hunter2" not in str(raised.value)


def test_sidecars(source, root):
    assert source.sidecar("u1", "u1/a.jpg") is None
    (root / "u1/a.jpg.xmp").symlink_to(root.parent / "secret")
    (root / "u1/a.xmp").write_text("short")
    assert source.sidecar("u1", "u1/a.jpg") == b"short"
    (root / "u1/a.jpg.xmp").unlink()
    (root / "u1/a.jpg.xmp").write_text("long")
    assert source.sidecar("u1", (root / "u1/a.jpg").as_uri()) == b"long"
    assert PhotoSource([f"{root}/u10", f"{root}/u1"]).sidecar("u1", "a.jpg") is None


def test_listing_skips_what_is_hidden_or_not_a_file(source, root):
    (root / ".trash").mkdir()
    for name in (".trash/a.jpg", "u1/._a.jpg", "u1/a.XMP", "u1/clip.mp4"):
        (root / name).write_text("x")
    os.mkfifo(root / "pipe.jpg")
    (root / "u1/again").symlink_to(root)
    (root / "dangling.jpg").symlink_to("absent")
    listed = list(source.list(str(root)))
    assert [entry.name for entry in listed] == ["u1/a.jpg", "u1/clip.mp4", "u1/sub/b.jpg", "u10/a.jpg"]
    assert [is_photo_name(entry.name) for entry in listed] == [True, False, True, True]
    assert all(len(source.fetch("u1", entry.uri)) == entry.size for entry in listed)
    (root / "u1/a.jpg").write_text("edited")
    assert next(source.list(str(root))).etag != listed[0].etag
