import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.services.harness import personrec
from tests.skipping import skip_unless_ci


def found_in(output):
    """The names on each photo's line."""
    lines = re.findall(r"^(\S+\.jpg) +(.*)$", output, re.MULTILINE)
    return {photo: sorted(re.findall(r"(\w+) \(", rest)) for photo, rest in lines}


SAMPLE = {
    "1-arriving.jpg": ["Eileen", "Grace"],
    "2-on-the-lawn.jpg": ["Eileen"],
    "3-face-behind-a-balloon.jpg": ["Eileen", "Grace"],
    "4-a-stranger.jpg": ["Grace"],
    "5-coffee.jpg": [],
}


@pytest.fixture
def refusing_hub(tmp_path):
    """An environment whose hub answers 403, and whose hub cache is empty."""

    class Refuse(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "hf")}
        server.shutdown()


def test_the_quick_start_works_without_the_face_models_and_gains_them_later(
    tmp_path, cache_dir, refusing_hub, face_models, sample
):
    models, cache = tmp_path / "models", tmp_path / "cache"
    personrec("models", download=models, cues="faceless")
    cache.mkdir()
    for converted in (path for path in cache_dir.iterdir() if path.name not in ("hub", "sample")):
        (cache / converted.name).symlink_to(converted)
    options = {"store": tmp_path / "store", "models": models, "cache_dir": cache, "env": refusing_hub}

    first = personrec("tag", **options)

    assert "made-up album" in first.stderr
    assert "within one occasion only" in first.stderr
    assert found_in(first.stdout) == SAMPLE
    assert first.stdout.endswith("tag FOLDER --known KNOWN\n")
    refused = personrec("replay", sample, check=False, **{**options, "store": tmp_path / "other"})
    assert (refused.returncode, "refuses the face models" in refused.stderr) == (1, True)

    shutil.copytree(face_models, models, dirs_exist_ok=True)
    second = personrec("tag", **options)

    assert "by face" in second.stdout
    assert found_in(second.stdout) == SAMPLE
    assert "refuses the face models" in personrec("tag", check=False, **{**options, "models": None}).stderr


def test_a_second_run_does_only_what_is_new_and_tries_no_address_but_loopback(tmp_path, sample, face_models):
    if (
        not (shutil.which("strace") and shutil.which("ip"))
        or subprocess.run(["unshare", "-n", "true"]).returncode
    ):
        skip_unless_ci("Watching the network needs strace, ip and the right to make a namespace.")
    album = shutil.copytree(sample / "album", tmp_path / "an album")
    options = {
        "store": tmp_path / "store",
        "models": face_models,
        "known": sample / "known",
        "out": tmp_path / "out",
    }
    assert found_in(personrec("tag", album, **options).stdout) == SAMPLE
    assert "Nothing is new" in personrec("tag", album, **options).stderr
    (album / "2-on-the-lawn.jpg").rename(album / "renamed.jpg")
    (album / "broken.jpg").write_text("Not a photo.")
    trace = tmp_path / "trace"
    watched = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg,bind",
        "-o",
        trace,
    ]
    isolated = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *watched]

    third = personrec("tag", album, prefix=isolated, **options)

    assert "3/3" in third.stderr
    expected = {**SAMPLE, "renamed.jpg": ["Eileen"], "broken.jpg": []}
    assert found_in(third.stdout) == {
        name: names for name, names in expected.items() if name != "2-on-the-lawn.jpg"
    }
    assert re.search(r"broken.jpg +not read", third.stdout)
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
