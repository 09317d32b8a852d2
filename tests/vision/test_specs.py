import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from personrec.errors import SetupError
from personrec.models import specs
from personrec.models.bundle import Bundle
from personrec.models.specs import FacesRefusedError, download, fetch_weights

SMALL = tuple(replace(spec, sha256=hashlib.sha256(spec.repo.encode()).hexdigest()) for spec in specs.SPECS)
YUNET, SFACE, DETR, DINO = SMALL


class Hub(BaseHTTPRequestHandler):
    """Each file holds the name of its repository."""

    def do_HEAD(self):
        self.server.requests += 1
        self.body = self.path[1:].split("/resolve/")[0].encode()
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(self.body).hexdigest())
        self.send_header("Content-Length", str(len(self.body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.requests = 200, 0
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "users-own-cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(specs, "SPECS", SMALL)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_cached_file_means_no_contact(hub, tmp_path):
    path = fetch_weights(DETR, None, tmp_path)
    hub.requests = 0
    assert fetch_weights(DETR, None, tmp_path) == path
    assert (path.read_text(), hub.requests) == (DETR.repo, 0)


def test_a_downloaded_folder_replaces_the_hub(hub, tmp_path):
    download(tmp_path / "models", SMALL)[0].write_text("cut short")
    download(tmp_path / "models", SMALL)
    hub.requests = 0
    assert [fetch_weights(spec, tmp_path / "models", tmp_path).read_text() for spec in SMALL] == [
        spec.repo for spec in SMALL
    ]
    assert hub.requests == 0


def test_files_of_one_name_are_told_apart_by_hash(hub, tmp_path):
    (tmp_path / "model.safetensors").write_text(DINO.repo)
    assert fetch_weights(DINO, tmp_path, tmp_path).parent == tmp_path
    assert fetch_weights(DETR, tmp_path, tmp_path).read_text() == DETR.repo


def test_a_wrong_file_is_named(hub, tmp_path):
    (tmp_path / YUNET.file_name).write_text("something else")
    with pytest.raises(SetupError, match=f"{YUNET.file_name} is not the file"):
        fetch_weights(YUNET, tmp_path, tmp_path)
    with pytest.raises(SetupError, match="does not have the SHA-256"):
        fetch_weights(replace(DETR, sha256="0" * 64), None, tmp_path)
    with pytest.raises(SetupError, match="does not exist"):
        fetch_weights(DETR, tmp_path / "misspelt", tmp_path)


@pytest.mark.parametrize(
    ("spec", "status", "kind"),
    [(SFACE, 403, FacesRefusedError), (DETR, 403, SetupError), (SFACE, 404, SetupError)],
)
def test_only_a_refusal_of_faces_is_a_refusal_of_faces(hub, tmp_path, spec, status, kind):
    hub.status = status
    with pytest.raises(SetupError, match="--models") as caught:
        fetch_weights(spec, None, tmp_path)
    assert caught.type is kind


def test_an_unreachable_hub_is_no_refusal(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SetupError, match="check the network") as caught:
        fetch_weights(SFACE, None, tmp_path)
    assert caught.type is SetupError


def test_the_two_small_cue_sets_make_up_the_whole():
    assert list(Bundle("face").cue_versions) == ["face"]
    assert Bundle("face").cue_versions | Bundle("faceless").cue_versions == Bundle("all").cue_versions
