"""Runs the deployment's own commands and variables on this machine, in place of its containers."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.conftest import CHECKOUT
from tests.services.harness import eventually
from tests.skipping import skip_unless_ci

DEPLOY = CHECKOUT / "deploy"
PATH = os.pathsep.join(
    map(str, [Path(sys.executable).parent, CHECKOUT / ".cache/tools/bin", os.environ["PATH"]])
)


def need(program):
    return shutil.which(program, path=PATH) or skip_unless_ci(f"{program} is missing: run .ci/install-tools.")


def run(program, *arguments, env=None, **options):
    command = [need(program), *map(str, arguments)]
    env = {**os.environ, "PATH": PATH, **(env or {})}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def substituted(value, replacements):
    """In every string of a JSON value, in one pass, and the longest match first."""
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return json.loads(re.sub(pattern, lambda found: str(replacements[found[0]]), json.dumps(value)))


def instructions(target):
    """The Dockerfile's instructions for one target, as (word, rest)."""
    text = re.sub(r"(?m)^#.*\n|\\\n", "", (DEPLOY / "Dockerfile").read_text())
    stages = {}
    for word, _, rest in (line.partition(" ") for line in text.splitlines() if line):
        if word == "FROM":
            parent, _, name = rest.split()
            stage = stages[name] = list(stages.get(parent, []))
        else:
            stage.append((word, " ".join(rest.split())))
    return stages[target]


class Image:
    """What the Dockerfile does once it is no longer root. This environment stands in for what pip installs.

    Only the face models are used, to be quick.
    """

    def __init__(self, target, folder, face_models, cache_dir):
        self._folder = folder
        (folder / "home").mkdir()
        places = {
            "/home/personrec": folder / "home",
            "/opt/personrec/cache": cache_dir,
            "/opt/personrec": folder,
            "/opt/weights": face_models,
            "0.0.0.0": "127.0.0.1",
        }
        self.env, is_root = {"PERSONREC_CUES": "face"}, True
        for word, rest in substituted(instructions(target), places):
            if word == "ENV":
                self.env |= dict(pair.split("=", 1) for pair in shlex.split(rest))
            elif word == "USER":
                is_root = rest.partition(":")[0] in ("0", "root")
            elif word == "RUN" and not is_root:
                run("sh", "-c", re.sub(r"^--mount=\S+", "", rest), env=self.env)
            elif word == "ENTRYPOINT":
                self.entrypoint = json.loads(rest)
            elif word == "HEALTHCHECK":
                self.health_check = json.loads(rest.partition(" CMD ")[2])
        # No Ray is started unless it will keep to this machine.
        assert not is_root
        assert Path(self.env["HOME"], "ray_bootstrap_config.yaml").read_text().strip() == "{}"
        assert self.env["RAY_USAGE_STATS_ENABLED"] == "0"
        assert self.env["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")

    @contextmanager
    def container(self, name, command, env):
        log = self._folder / f"{name}.log"
        env = {**os.environ, "PATH": PATH, **self.env, **env}
        with log.open("w") as file:
            process = psutil.Popen(command, env=env, cwd=env["HOME"], stdout=file, stderr=file)
        try:
            yield Container(process, log)
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        each.send_signal(signal.SIGKILL)
            process.wait()


class Container:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def eventually(self, condition):
        def checked():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, self.log.read_text()
            return value

        return eventually(checked, 300, self.log.read_text)


def status(port, path):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=30).status_code
    return None
