"""The real commands, on a real broker that wants SCRAM over TLS."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.partitioner import murmur2

from personrec.errors import SetupError
from personrec_services.bridge.notifications import Notifications
from personrec_services.bridge.relay import Relay
from personrec_services.kafka import clients
from personrec_services.kafka.broker import free_ports
from personrec_services.settings import BridgeSettings, KafkaSettings
from tests.bridge.messages import encoded, notification
from tests.bridge.secured import PASSWORD, SecuredBroker
from tests.services.harness import COMMAND, Reader, Service, Topics, event, eventually, flags, personrec
from tests.services.live_shard import LiveShard

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


@pytest.fixture(scope="module")
def kafka(needs_java, tmp_path_factory, cache_dir):
    with SecuredBroker(tmp_path_factory.mktemp("secured"), cache_dir) as running:
        yield running


@pytest.fixture
def topics(kafka):
    with Topics(kafka.plain, partitions=3) as made:
        yield made


class Bridge(Service):
    """`personrec bridge` from a new source topic, with what it takes to feed and watch it."""

    def __init__(self, kafka, topics, log, **options):
        super().__init__(topics, log)
        self.address, self.source, self.group = (
            kafka.plain.address,
            f"{topics.group}.uploads",
            f"{topics.group}-b",
        )
        kafka.create_topic(self.source, 2)
        own = {"source_topic": self.source, "bridge_group": self.group, "http_port": self.port}
        given = {**topics.options, **kafka.options, **own, "session_timeout_s": 3, **options}
        self._command = [*COMMAND, "bridge", *flags(**given)]
        self.events = Reader(self.address, topics.options["events_topic"], topics.partitions)

    def __exit__(self, *_):
        super().__exit__()
        self.events.close()

    def feed(self, documents, codec="none"):
        options = {"compression_type": None if codec == "none" else codec, "linger_ms": 20}
        with closing(KafkaProducer(bootstrap_servers=self.address, **options)) as producer:
            futures = [
                producer.send(self.source, encoded(each), partition=n % 2) for n, each in enumerate(documents)
            ]
            producer.flush()
            assert all(future.succeeded() for future in futures)

    def committed(self):
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            return sum(mark.offset for mark in admin.list_group_offsets(self.group)[self.group].values())

    def photo_ids(self):
        return {sent["data"]["photo_id"] for sent in self.events.values()}


def uploads(numbers):
    return [notification(f"user-{number % 7}/{number}") for number in numbers]


def test_events_are_keyed_by_user_and_a_stop_leaves_nothing_to_repeat(kafka, topics, tmp_path):
    with Bridge(kafka, topics, tmp_path / "log") as bridge:
        bridge.wait_until_ready()
        bridge.feed([*uploads(range(20)), {"Event": "s3:TestEvent"}, {"password": "hunter2"}])
        bridge.eventually(lambda: bridge.metric("bridge_messages_total") == 22)
        assert bridge.metric('bridge_events_total{type="photo.uploaded"}') == 20
        assert bridge.metric('bridge_dead_letters_total{reason="unmapped"}') == 1
        assert bridge.get("/healthz").status_code == 200
        (letter,) = eventually(topics.dead_letters.values)
        assert letter["position"] == {"origin": bridge.source, "partition": 1, "offset": 10}

        bridge.feed(uploads(range(20, 3000)))
        assert bridge.stop() == 0
        sent = bridge.committed() - 2
        assert len(bridge.events.all()) == sent
        for record in bridge.events.all():
            assert record.key.decode() == json.loads(record.value)["data"]["user_id"]
            assert record.partition == (murmur2(record.key) & 0x7FFFFFFF) % 3
    assert "hunter2" not in letter["message"]
    assert PASSWORD not in bridge.log.read_text()


def test_nothing_is_lost_to_refused_sends_a_kill_or_an_outage(kafka, topics, tmp_path):
    with Bridge(kafka, topics, tmp_path / "log") as bridge:
        kafka.configure(topics.options["events_topic"], {"max.message.bytes": "100"})
        bridge.feed(uploads(range(10)))
        assert bridge.process.wait(120) == 1
        assert "raise the topic's max.message.bytes" in bridge.log.read_text()
        assert (bridge.committed(), bridge.events.all()) == (0, [])
        kafka.configure(topics.options["events_topic"], {"max.message.bytes": str(2**20)})
        bridge.start().eventually(lambda: bridge.committed() == 10)

        bridge.kill()
        bridge.feed(uploads(range(10, 9000)))
        partitions = [TopicPartition(topics.options["events_topic"], number) for number in range(3)]
        with closing(KafkaConsumer(bootstrap_servers=bridge.address)) as watcher:
            before = watcher.end_offsets(partitions)
            bridge.start().eventually(lambda: watcher.end_offsets(partitions) != before)
            bridge.kill()
        assert bridge.committed() < 9000

        before = bridge.committed()
        bridge.start().eventually(lambda: bridge.committed() > before)
        kafka.kill()
        try:
            bridge.eventually(lambda: bridge.get("/readyz").status_code == 503)
            assert bridge.get("/healthz").status_code == 200
            bridge.eventually(lambda: bridge.metric("bridge_faults_total"))
        finally:
            kafka.start()
        bridge.feed(uploads(range(9000, 9010)))
        bridge.eventually(lambda: bridge.committed() == 9010)
        bridge.wait_until_ready()
        eventually(lambda: bridge.photo_ids() == {str(number) for number in range(9010)})
        # Whatever was sent twice was sent to the byte, so the service knows it.
        assert len({record.value for record in bridge.events.all()}) == 9010


def test_behind_a_transactional_producer_the_bridge_leaves_no_lag(kafka, topics, tmp_path):
    bridge = Bridge(kafka, topics, tmp_path / "log")
    with closing(KafkaProducer(bootstrap_servers=bridge.address, transactional_id=bridge.group)) as producer:
        producer.init_transactions()
        for number, end in enumerate((producer.commit_transaction, producer.abort_transaction)):
            producer.begin_transaction()
            producer.send(bridge.source, encoded(*uploads([number])), partition=0).get()
            end()
    settings = BridgeSettings(**topics.options, source_topic=bridge.source, bridge_group=bridge.group)
    relay = Relay(settings, Notifications(settings))
    with ThreadPoolExecutor(1) as thread, closing(bridge.events):
        run = thread.submit(relay.run)
        try:
            eventually(lambda: run.result() if run.done() else relay.health().ready)
            eventually(lambda: bridge.committed() == 4, 30)
        finally:
            relay.stop()
        assert eventually(bridge.photo_ids) == {"0"}


def test_bridge_and_serve_together_with_every_codec(kafka, topics, tmp_path, face_models):
    """Erasures go all the way through to a receipt, and need no model."""
    rule = {"type": "user.erased", "user_id": "owner"}
    options = {**kafka.options, "store": tmp_path / "store", "min_extractors": 0, "compression": "snappy"}
    compressible = {"padding": "x" * 1000}
    with (
        Service(topics, tmp_path / "serve.log", cues="face", models=face_models, **options) as serve,
        Bridge(kafka, topics, tmp_path / "log", mapping=json.dumps([rule]), compression="zstd") as bridge,
    ):
        for codec in CODECS:
            bridge.feed([b"\0\0\0\0\x01" + encoded({"owner": f"bridged-{codec}", **compressible})], codec)
            direct = encoded(event("user.erased", codec, **compressible))
            with closing(clients.producer(KafkaSettings(**kafka.options, compression=codec))) as producer:
                producer.send(topics.options["events_topic"], direct, codec.encode()).get()
        everybody = {*CODECS, *(f"bridged-{codec}" for codec in CODECS)}
        serve.eventually(lambda: {each["data"]["user_id"] for each in topics.receipts.values()} == everybody)
    assert PASSWORD not in serve.log.read_text()


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"sasl_password": "hunter2"}, "PERSONREC_SASL_PASSWORD"),
        ({"sasl_username": "bob"}, "--sasl-username"),
        ({"sasl_mechanism": "PLAIN"}, "--sasl-mechanism|it hung up"),
        ({"ssl_cafile": "stranger.crt"}, "certificate is not trusted .* check --ssl-cafile"),
        ({"ssl_cafile": "missing.crt"}, "TLS file is unusable"),
        ({"ssl_certfile": "stranger.crt", "ssl_keyfile": "stranger.key"}, "--ssl-certfile|it hung up"),
        ({"security_protocol": "PLAINTEXT"}, "hung up; check --security-protocol, which is PLAINTEXT"),
        ({"security_protocol": "SSL"}, "hung up; check --security-protocol, which is SSL"),
        ({"brokers": "plain"}, "hung up; check --security-protocol, which is SASL_SSL"),
        ({"brokers": "plain", "security_protocol": "SASL_PLAINTEXT"}, "does not use SASL"),
        ({"brokers": "closed"}, "no answer .* check --brokers"),
        ({}, "no topic missing .* create it"),
    ],
)
def test_a_wrong_connection_says_what_to_fix(kafka, monkeypatch, wrong, words):
    monkeypatch.chdir(kafka.folder)
    addresses = {"plain": kafka.plain.address, "closed": f"127.0.0.1:{free_ports(1)[0]}"}
    options = {name: addresses.get(value, value) for name, value in wrong.items()}
    with pytest.raises(SetupError, match=words) as raised:
        clients.check_topics(KafkaSettings(**kafka.options | options), ["missing"])
    assert not any(secret in str(raised.value) for secret in (PASSWORD, "hunter2"))


def test_a_client_certificate_and_one_live_broker_are_enough(kafka):
    kafka.create_topic("found", 2)
    files = {"ssl_certfile": kafka.folder / "client.crt", "ssl_keyfile": kafka.folder / "client.key"}
    brokers = f"127.0.0.1:{free_ports(1)[0]},{kafka.address}"
    settings = KafkaSettings(**kafka.options | files | {"brokers": brokers})
    assert clients.check_topics(settings, ["found"]) == {"found": 2}


def test_the_command_checks_its_topics_first(kafka, topics):
    done = personrec("bridge", check=False, **topics.options | kafka.options, source_topic="uploads")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "no topic uploads" in done.stderr


@pytest.mark.parametrize(
    ("kind", "name", "words"),
    [
        ("TOPIC", "{}.suggestions", "suggestions.*Write"),
        ("TOPIC", "{}.events", "Read on the topic"),
        ("GROUP", "{}", "Read on the consumer group"),
        ("TRANSACTIONAL_ID", "{0}-{0}.events-0", "transactional ids"),
    ],
)
def test_a_missing_acl_stops_the_service_and_is_named(kafka, topics, tmp_path, kind, name, words):
    kafka.allow_only("DESCRIBE", kind, name.format(topics.group))
    topics.send(event("photo.uploaded", "ann", photo_id="p", uri="anna"))
    with LiveShard(topics, tmp_path, **kafka.options) as shard, pytest.raises(SetupError, match=words):
        shard.run.result(90)
    assert not any(offset for offset, _ in topics.committed())


@pytest.mark.parametrize(
    ("topic", "settings", "words"),
    [
        ("suggestions_topic", {"max.message.bytes": "100"}, "suggestions.*max.message.bytes"),
        ("dead_letters_topic", {"cleanup.policy": "compact"}, "cleanup.policy=delete"),
    ],
)
def test_a_topic_that_refuses_our_messages_stops_the_service(kafka, topics, tmp_path, topic, settings, words):
    kafka.configure(topics.options[topic], settings)
    topics.send(event("photo.uploaded", "ann", photo_id="p", uri="anna"), b"Not an event.")
    with LiveShard(topics, tmp_path, **kafka.options) as shard, pytest.raises(SetupError, match=words):
        shard.run.result(90)
    assert not topics.is_consumed()


@pytest.mark.parametrize("limit_bytes", [2**20, 10_000])
def test_a_dead_letter_always_fits(kafka, topics, tmp_path, limit_bytes):
    """Quoting doubles each backslash."""
    kafka.configure(topics.options["dead_letters_topic"], {"max.message.bytes": str(limit_bytes)})
    ids = [os.urandom(20).hex(), *["\\" * 16_000] * 16, "\\" * 5_900]
    topics.send(event("group.named", "ann", group_id="g", person_id="Anna", instance_ids=ids))
    with LiveShard(topics, tmp_path, **kafka.options, compression="none") as shard:
        shard.eventually(topics.is_consumed)
    [letter] = topics.dead_letters.values()
    assert (letter["reason"], "cut to fit" in letter["error"]) == ("unknown_group", True)
    assert ids[0] in letter["message"]
