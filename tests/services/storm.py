"""A real service under faults, compared afterwards with an undisturbed run of the same events.

The soak: `python -m tests.services.storm --kills 100`, after `./run test` has fetched the face models.
"""

import argparse
import io
import random
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
from PIL import ImageEnhance
from platformdirs import user_cache_path

from personrec.library.library import Library, Policy
from personrec.store.history import user_key
from personrec.store.store import Store
from personrec_services.folders.sample import portraits
from personrec_services.kafka.broker import Broker
from tests.services.harness import Service, Topics, event, personrec, write_jsonl

USERS = ("ann", "bob", "cat", "dan")
VICTIMS = ("ShardActor", "ExtractorActor", "Pool", "service")
RECENT_UPLOADS = 100
"""Feedback on older photos would mostly be on erased ones."""
FACE_OF = {"Eileen": [0.38, 0.15, 0.65, 0.35], "Grace": [0.33, 0.22, 0.7, 0.55]}


class PhotoServer(ThreadingHTTPServer):
    """Serves /NAME/VARIANT on loopback. `on_request` may hold a request up, or return a status."""

    def __init__(self):
        self.photos = {}
        for name, image in portraits().items():
            for variant in range(4):
                ImageEnhance.Brightness(image).enhance(0.8 + variant / 8).save(file := io.BytesIO(), "JPEG")
                self.photos[f"/{name}/{variant}"] = file.getvalue()
        self.on_request = lambda path: None
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients get killed here."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.on_request(self.path) or 200)
        self.end_headers()
        self.wfile.write(self.server.photos[self.path.partition("?")[0]])

    def log_message(self, *_):
        pass


class Storm:
    def __init__(
        self, stack, folder, broker, face_models, seed=0, store=None, env=None, users=USERS, **options
    ):
        self.users = users
        self.folder, self.broker, self.random = folder, broker, random.Random(seed)
        self.photos = stack.enter_context(PhotoServer())
        self.topics = stack.enter_context(Topics(broker))
        self.store = Store(str(store or folder / "store"))
        self.shared = {"photo_root": f"{self.photos.url}/", "models": face_models, "cues": "face"}
        self.options = {"store": self.store.location, "env": env, **self.shared, **options}
        self.service = stack.enter_context(self.new_service()).wait_until_ready()
        self.events, self._uploaded, self._clock = [], [], datetime(2026, 1, 1, tzinfo=UTC)

    def new_service(self):
        return Service(self.topics, self.folder / "log", **self.options)

    def event(self, event_type, user_id, **data):
        self._clock += timedelta(seconds=self.random.choice([0, 1]))
        return event(event_type, user_id, time=self._clock.isoformat(), **data)

    def send(self, *events):
        self.events += events
        self.topics.send(*events)

    def send_some(self, count=24):
        self.send(*(self._any_event(len(self.events) + number) for number in range(count)))

    def _any_event(self, number):
        roll = self.random.random()
        if roll < 0.6 or not self._uploaded:
            user, name = self.random.choice(self.users), self.random.choice(list(FACE_OF))
            self._uploaded.append((user, f"p{number}", name))
            return self.event(
                "photo.uploaded", user, photo_id=f"p{number}", uri=f"{self.photos.url}/{name}/{number % 4}"
            )
        user, photo_id, name = self.random.choice(self._uploaded[-RECENT_UPLOADS:])
        if roll < 0.88:
            event_type = "person.tagged" if roll < 0.8 else "suggestion.rejected"
            return self.event(
                event_type, user, photo_id=photo_id, person_id=name, box=FACE_OF[name], part="face"
            )
        if roll < 0.99:
            return self.event(
                self.random.choice(["photo.deleted", "photo.trashed", "photo.restored"]),
                user,
                photo_id=photo_id,
            )
        return self.event("user.erased", user)

    def kill(self, victim):
        """Sends events, and at a random moment SIGKILLs an actor, by its class's name, or the "service"."""
        self.service.wait_until_ready()
        victims = self.service.eventually(
            lambda: self.service.processes(f"ray::{victim}") or victim == "service"
        )
        self.send_some()
        time.sleep(self.random.uniform(0, 0.8))
        if victim == "service":
            self.service.kill()
            self.service.start()
        else:
            with suppress(psutil.NoSuchProcess):
                self.random.choice(victims).kill()
            # The next fault waits until this one has been noticed and overcome.
            self.send_some(4)
            self.service.eventually(self.topics.is_consumed)

    def soak(self, victims):
        for number, victim in enumerate(victims, start=1):
            self.kill(victim)
            print(f"{number}: killed {victim}", flush=True)
        self.check()

    def wait_until_settled(self):
        self.service.eventually(lambda: self.topics.is_consumed() and not self._marks(), 300)

    def _marks(self):
        """Those of commits that happened; a writer killed just before its commit leaves one for an hour."""
        heads = {user_key(user): self.store.history(user).head() for user in self.users}
        return [mark for mark in self.store.marks.of_everybody() if mark.revision <= heads[mark.key]]

    def check(self):
        self.wait_until_settled()
        calm = self.folder / f"calm-{len(self.events)}"
        personrec("replay", write_jsonl(self.folder / "events.jsonl", self.events), store=calm, **self.shared)
        on_topic = {key: record for key, record in self.topics.photos().items() if record}
        expected_on_topic = {}
        for user in self.users:
            (facts, records), (calm_facts, calm_records) = (
                _meaning(store, user) for store in (self.store, Store(str(calm)))
            )
            assert facts == calm_facts
            assert records == calm_records
            expected_on_topic |= {(user, photo_id): people for photo_id, people in calm_records.items()}
        assert {key: _people(record) for key, record in on_topic.items()} == expected_on_topic
        assert any(status == "suggested" for people in expected_on_topic.values() for _, status, _ in people)
        erasures = {each["id"] for each in self.events if each["type"] == "user.erased"}
        assert {receipt["data"]["request_id"] for receipt in self.topics.receipts.values()} == erasures
        assert not self.topics.dead_letters.values()


def _people(record):
    return [(person["instance_id"], person["status"], person["person_id"]) for person in record["people"]]


def _meaning(store, user):
    library = Library(user, store.history(user).load(), Policy())
    facts = {
        key: [replace(fact, stamp=fact.stamp[0]) for fact in said]
        for key, said in library.state.facts.items()
    }
    records = (record.model_dump() for record in library.records(0))
    return facts, {record["photo_id"]: _people(record) for record in records if "people" in record}


def soak(kills, seed):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(folder / "kafka", user_cache_path("personrec")))
        storm = Storm(
            stack,
            folder,
            broker,
            Path(__file__).parents[2] / ".cache" / "face-models",
            seed,
            session_timeout_s=3,
        )
        storm.soak(storm.random.choices(VICTIMS, [5, 3, 1, 1], k=kills))
        print(f"After {kills} kills and {len(storm.events)} events, all is as in an undisturbed run.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    soak(**vars(parser.parse_args()))
