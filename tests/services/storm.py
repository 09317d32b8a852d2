"""A real service under faults, compared afterwards with an undisturbed run of the same events.

The soak: `python -m tests.services.storm --kills 300`, after `./run test` has fetched the face models.
"""

import argparse
import io
import json
import random
import subprocess
import sys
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

from personrec.library.library import Library
from personrec.library.policy import Policy
from personrec.models.bundle import Bundle
from personrec.store.log import user_key
from personrec.store.store import Store, StoreConfig
from personrec.users.applying import Applier
from personrec.users.writer import Writer
from personrec_services.folders.sample import portraits
from personrec_services.kafka.broker import Broker
from tests.library import synthetic
from tests.library.world import all_entries, state_of
from tests.services import second_writer
from tests.services.harness import Service, Topics, event, personrec, write_jsonl

USERS = ("ann", "bob", "cat", "dan")
VICTIMS = ("ShardActor", "ExtractorActor", "Pool", "service")
SECOND = "second writer"
LARGE = "eve"
"""In the soak, a user whose library lies in segments and is retrained apart from its commits."""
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
        self.users, self.second, self._diverted = users, None, 0
        self.folder, self.broker, self.random = folder, broker, random.Random(seed)
        self.photos = stack.enter_context(PhotoServer())
        self.topics = stack.enter_context(Topics(broker))
        self.store = Store(str(store or folder / "store"))
        self.shared = {"photo_root": f"{self.photos.url}/", "models": face_models, "cues": "face"}
        self.options = {"store": self.store.location, "env": env, **self.shared, **options}
        self.service = stack.enter_context(self.new_service()).wait_until_ready()
        self.events, self._uploaded, self._clock = [], [], datetime(2026, 1, 1, tzinfo=UTC)

    def start_second_writer(self):
        """From now on it applies one event in five, in place of the service."""
        (file := self.folder / "second.jsonl").touch()
        given = (self.store.location, self.shared["photo_root"], self.shared["models"], file)
        self.second = subprocess.Popen([sys.executable, "-m", second_writer.__name__, *map(str, given)])

    def new_service(self):
        return Service(self.topics, self.folder / "log", **self.options)

    def event(self, event_type, user_id, **data):
        self._clock += timedelta(seconds=self.random.choice([0, 1]))
        return event(event_type, user_id, time=self._clock.isoformat(), **data)

    def send(self, *events):
        self.events += events
        self.topics.send(*events)

    def send_some(self, count=24):
        events = [self._any_event(len(self.events) + number) for number in range(count)]
        diverted = [each for each in events[::5] if self.second and each["type"] != "user.erased"]
        for each in diverted:
            # No other event has this time, so it does not matter which writer is first.
            self._diverted += 1
            each["time"] = (
                datetime.fromisoformat(each["time"]) + timedelta(microseconds=self._diverted)
            ).isoformat()
            with (self.folder / "second.jsonl").open("a") as file:
                print(json.dumps(each), file=file)
        self.events += events
        self.topics.send(*(each for each in events if each not in diverted))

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
        return self.event("user.erased", self.users[0] if user == LARGE else user)

    def kill(self, victim):
        """Sends events, and at a random moment SIGKILLs an actor, by its class's name, or a writer."""
        self.service.wait_until_ready()
        victims = self.service.eventually(
            lambda: self.service.processes(f"ray::{victim}") or victim in ("service", SECOND)
        )
        self.send_some()
        time.sleep(self.random.uniform(0, 0.8))
        if victim == "service":
            self.service.kill()
            self.service.start()
        elif victim == SECOND:
            assert self.second.poll() is None
            self.second.kill()
            self.second.wait()
            self.start_second_writer()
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
        self.service.eventually(
            lambda: second_writer.applied(self.folder / "second.jsonl") == self._diverted, 300
        )
        self.service.eventually(lambda: self.topics.is_consumed() and not self._pending(), 300)

    def _pending(self):
        """Those of commits that happened; a writer killed just before its commit leaves one for an hour."""
        heads = {user_key(user): self.store.log(user).head() for user in self.users}
        return [entry for entry in all_entries(self.store) if entry.revision <= heads[entry.key]]

    def check(self):
        if LARGE in self.users:  # Only feedback is sure to settle a large library.
            self.wait_until_settled()
            self.send(
                self.event("photo.uploaded", LARGE, photo_id="last", uri=f"{self.photos.url}/Grace/0"),
                self.event(
                    "person.tagged",
                    LARGE,
                    photo_id="last",
                    person_id="Grace",
                    box=FACE_OF["Grace"],
                    part="face",
                ),
            )
        self.wait_until_settled()
        calm = self.folder / f"calm-{len(self.events)}"
        if LARGE in self.users:
            fill_large(calm)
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
    library = Library(user, state_of(store, user), Policy())
    facts = {
        key: [replace(fact, stamp=fact.stamp.time_us) for fact in said]
        for key, said in library.state.facts.items()
    }
    records = (record.model_dump() for record in library.records())
    return facts, {record["photo_id"]: _people(record) for record in records if "people" in record}


def fill_large(folder):
    def read(requests):
        return [
            replace(
                each,
                instances=replace(each.instances, cues={"face": each.instances.cues["face"]}),
                cue_versions=Bundle("face").cue_versions,
            )
            for each in synthetic.read(requests)
        ]

    (store := Store(str(folder))).check()
    store.remember(StoreConfig(cues="face"))
    uploads = (synthetic.upload(LARGE, number) for number in range(1_100))
    events = [
        each.model_copy(update={"id": each.data.photo_id, "time": each.data.taken_at}) for each in uploads
    ]
    Applier(Writer(store, is_backfill=True), read).apply(LARGE, events)


def soak(kills, seed):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(folder / "kafka", user_cache_path("personrec")))
        fill_large(folder / "store")
        storm = Storm(
            stack,
            folder,
            broker,
            Path(__file__).parents[2] / ".cache" / "face-models",
            seed,
            users=(*USERS, LARGE),
            session_timeout_s=3,
        )
        storm.start_second_writer()
        stack.callback(lambda: storm.second.kill())
        storm.soak(storm.random.choices([*VICTIMS, SECOND], [5, 3, 1, 1, 2], k=kills))
        print(f"After {kills} kills and {len(storm.events)} events, all is as in an undisturbed run.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    soak(**vars(parser.parse_args()))
