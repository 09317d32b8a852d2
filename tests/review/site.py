"""A running review page, as its script sees it."""

import shutil
import subprocess
from contextlib import contextmanager

import httpx
from playwright.sync_api import sync_playwright

from personrec import Libraries
from personrec.library.facts import feedback
from personrec.library.people import Aliases
from tests.services.harness import COMMAND, eventually, flags
from tests.skipping import skip_unless_ci

USER = "ann"
_QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


class Site:
    def __init__(self, url, store, service=None):
        self.url, self.service = url, service
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=300)
        self.library = Libraries(store).of(USER)
        """The store, through a writer of its own."""

    def view(self, kind, key="", page=0, user=USER):
        query = {"user": user, "kind": kind, "key": key, "page": page}
        return self.http.get("api/view", params=query).raise_for_status().json()

    def card(self, status, name="Grace"):
        return next(card for card in self.view("person", name)["cards"] if card["status"] == status)

    def act(self, event_type, card=None, **data):
        target = {"photo_id": card["photo"]["photo_id"], "instance_id": card["id"]} if card else {}
        asked = {"label": event_type, "steps": [{"type": event_type, "data": target | data}]}
        return self.http.post("api/act", params={"user": USER}, json=asked)

    def undo(self):
        return self.http.post("api/undo", params={"user": USER})

    def wait(self):
        """Until the store shows every action."""
        eventually(lambda: not self.view("people")["busy"])

    def feedback(self):
        """All that the user has said, by instance."""

        def said(library):
            state, aliases = library.state, Aliases(library.state)
            for key in state.labels:
                found = state.detections[key]
                each = feedback(state.facts.get(key, ()), state.uploads[key], found, aliases.resolve)
                yield from zip(found.metadata.instance_ids, each, strict=True)

        return self.library.libraries.query(USER, lambda library: dict(said(library)))


@contextmanager
def review_command(store, **options):
    """The real command, which must stop cleanly on SIGTERM."""
    command = [*COMMAND, "review", *flags(store=store, **options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Site(process.stdout.readline().strip(), store)
        finally:
            process.terminate()
    assert process.returncode == 0


@contextmanager
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        skip_unless_ci("The review page's tests need Chromium on PATH.")
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=path, args=_QUIET.split()) as browser,
    ):
        yield browser
