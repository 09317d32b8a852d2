"""Kafka clients with safe defaults, and the checks made at start-up."""

import ssl
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import (
    IllegalSaslStateError,
    InvalidReceiveError,
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
)
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from personrec.errors import SetupError
from personrec_services.settings import KafkaSettings

CLOUD_EVENT = [("content-type", b"application/cloudevents+json")]
CALL_TIMEOUT_MS = 10_000
# Before compression. A record of a crowd with the longest names allowed is over the default of 1 MiB.
_MAX_SENT_BYTES = 8 * 2**20
_LAST_TIMESTAMP_MS = 253_402_300_799_000


def _connection(settings: KafkaSettings) -> dict[str, Any]:
    files = {
        name: str(path)
        for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile")
        if (path := getattr(settings, name))
    }
    options: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.brokers.split(",")],
        "client_id": "personrec",
        "security_protocol": settings.security_protocol,
        "allow_auto_create_topics": False,
        "reconnect_backoff_max_ms": 2_000,
        "metrics_enabled": False,
        **files,
    }
    if settings.security_protocol.startswith("SASL"):
        if not (settings.sasl_username and settings.sasl_password):
            raise SetupError(
                f"{settings.security_protocol} needs --sasl-username and PERSONREC_SASL_PASSWORD."
            )
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = settings.sasl_password.get_secret_value()
    return options


def consumer(settings: KafkaSettings, **options: Any) -> KafkaConsumer:
    safe = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    return KafkaConsumer(**_connection(settings), **safe, **options)


def producer(settings: KafkaSettings, **options: Any) -> KafkaProducer:
    codec = None if settings.compression == "none" else settings.compression
    return KafkaProducer(
        **_connection(settings), compression_type=codec, max_request_size=_MAX_SENT_BYTES, **options
    )


def _probe_brokers(settings: KafkaSettings) -> None:
    """Tries each broker once, until one answers. The clients would retry until they time out, hiding why."""
    with (
        closing(NetworkSelector()) as network,
        closing(KafkaConnectionManager(network, **_connection(settings))) as connections,
    ):

        async def ask(node_id: str) -> None:
            await connections.get_connection(node_id, CALL_TIMEOUT_MS)
            await connections.cluster.refresh_metadata(node_id)

        *others, last = connections.cluster.bootstrap_brokers()
        for node in others:
            with suppress(KafkaConnectionError, KafkaTimeoutError):
                connections.run(ask, node.node_id)
                return
        connections.run(ask, last.node_id)


def _advice(settings: KafkaSettings, error: Exception) -> str:
    protocol = f"--security-protocol, which is {settings.security_protocol}"
    login = "--sasl-username and PERSONREC_SASL_PASSWORD"
    causes = (error, error.__context__, *error.args)
    if isinstance(error, SaslAuthenticationFailedError):
        return f"it refuses the user name or password; check {login}"
    if isinstance(error, UnsupportedSaslMechanismError):
        return f"it does not offer {settings.sasl_mechanism}; check --sasl-mechanism"
    if isinstance(error, IllegalSaslStateError):
        return f"it does not use SASL; check {protocol}"
    if isinstance(error, OSError):
        return f"a TLS file is unusable ({error}); check --ssl-cafile, --ssl-certfile and --ssl-keyfile"
    if isinstance(untrusted := error.__context__, ssl.SSLCertVerificationError):
        reason = untrusted.verify_message.rstrip(".")
        return f"its certificate is not trusted ({reason}); check --ssl-cafile and the name in --brokers"
    if any(isinstance(cause, ssl.SSLError) and "CERTIFICATE" in str(cause) for cause in causes):
        return "it wants a client certificate that it trusts; check --ssl-certfile and --ssl-keyfile"
    if any(isinstance(cause, OSError | InvalidReceiveError) for cause in causes) or "disconnected" in str(
        error
    ):
        # A broker that refuses a login may hang up before its reason is read.
        return f"it hung up; check {protocol}" + f", {login}" * settings.security_protocol.startswith("SASL")
    return f"there is no answer ({error}); check --brokers, and {protocol}"


def abandon(producer: KafkaProducer) -> None:
    """Closes a producer and drops its pending sends. close() alone would raise, and go on sending them."""
    producer._sender.force_close()
    producer._sender.join(CALL_TIMEOUT_MS / 1000)
    with suppress(KafkaError):
        producer.close(timeout=0)


def check_topics(settings: KafkaSettings, topics: Iterable[str]) -> dict[str, int]:
    """Returns each topic's number of partitions, or raises a SetupError that says what to fix."""
    try:
        return recheck_topics(settings, topics)
    except (KafkaError, OSError, ValueError) as error:
        raise SetupError(f"Cannot use Kafka at {settings.brokers}: {_advice(settings, error)}.") from None


def recheck_topics(settings: KafkaSettings, topics: Iterable[str]) -> dict[str, int]:
    """Like `check_topics`, but an outage stays a KafkaError, for a running service to wait out.

    Without this check, the clients would wait for ever on a topic or a login that has been taken away.
    """
    _probe_brokers(settings)
    with closing(consumer(settings, bootstrap_timeout_ms=CALL_TIMEOUT_MS)) as client:
        counts = {topic: len(client.partitions_for_topic(topic) or ()) for topic in topics}
    if missing := [topic for topic, count in counts.items() if not count]:
        raise SetupError(
            f"Kafka has no topic {', '.join(missing)} that we may use; create it, or grant access."
        )
    return counts


def headers_of(record: Any) -> Mapping[str, str]:
    return {name: (value or b"").decode(errors="replace") for name, value in record.headers}


def time_of(record: Any) -> datetime | None:
    known = record.timestamp is not None and 0 <= record.timestamp <= _LAST_TIMESTAMP_MS
    return datetime.fromtimestamp(record.timestamp / 1000, UTC) if known else None
