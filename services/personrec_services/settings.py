"""Every setting, once. Each is an option, a PERSONREC_* variable and a key in a TOML file, in that order."""

import json
import os
import warnings
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_cache_path
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from personrec.contract.events import Instant
from personrec.models.bundle import CueSet
from personrec.models.calibration import DEFAULT_TARGET_PRECISION
from personrec.store.store import Consent


def _one_or_many(value: object) -> object:
    if isinstance(value, str):
        return json.loads(value) if value.startswith("[") else [value]
    return value


def _absolute(path: Path) -> Path:
    return path.expanduser().absolute()


def _absolute_unless_url(location: str) -> str:
    return location if "://" in location else str(_absolute(Path(location)))


# Ray's workers have another working folder and another home, so no path stays relative.
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_absolute_unless_url)]
Locations = Annotated[tuple[Location, ...], NoDecode, BeforeValidator(_one_or_many)]
Texts = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_one_or_many)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PERSONREC_",
        env_ignore_empty=True,
        frozen=True,
        extra="ignore",
        coerce_numbers_to_str=True,
    )

    log_level: Literal["debug", "info", "warning", "error"] = Field("warning", description="How much to log.")


class CacheSettings(Settings):
    cache_dir: AbsolutePath = Field(
        default_factory=lambda: user_cache_path("personrec"),
        description="Holds downloaded and converted models.",
    )


class ModelSettings(CacheSettings):
    models: AbsolutePath | None = Field(None, description="A folder searched for weights before the hub.")
    cues: CueSet | None = Field(
        None,
        description="Which cues to compute: by default the store's, or all. 'face' skips the rest.",
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where the models run.")


class StoreSettings(Settings):
    store: Location = Field(description="A folder, or s3://bucket/prefix.")


class ReadingSettings(StoreSettings):
    photo_root: Locations = Field(
        (),
        description="A folder or URL prefix that photos may be read from; may contain {user_id}. Repeatable.",
    )


class NamingSettings(ModelSettings):
    target_precision: float = Field(
        DEFAULT_TARGET_PRECISION, gt=0.5, lt=1, description="The share of suggestions that should be right."
    )


class TuningSettings(NamingSettings):
    tuning: str | None = Field(
        None, description="A file from `train`, or 'none'. By default the store's, if it has one."
    )


class TagSettings(TuningSettings):
    known: AbsolutePath | None = Field(None, description="Example photos of each person, in DIR/<name>/.")
    store: Location | None = Field(None, description="Where to keep results. By default in your data folder.")
    user: str | None = Field(
        None, description="The library's owner in the store. By default the folder's path."
    )
    out: AbsolutePath | None = Field(None, description="A JSONL file that changed records are added to.")
    region_tags: bool = Field(True, description="Turn named face regions in XMP into tags.")


class TaggingSettings(ReadingSettings, TuningSettings):
    """What it takes to apply events."""

    consent: Consent | None = Field(
        None, description="'required': fetch nothing before user.opted_in. The store remembers it."
    )
    region_tags: bool = Field(False, description="Turn named face regions in XMP into tags.")
    fetch_deadline_s: float = Field(
        120, gt=0, description="How long to retry a photo whose source is unwell."
    )
    library_cache_mb: int = Field(1024, ge=0, description="Memory for recently active users, in each shard.")


class PipelineSettings(TaggingSettings):
    ray_address: str | None = Field(
        default_factory=lambda: os.environ.get("RAY_ADDRESS"),
        description="A Ray cluster's address, or 'auto'. By default RAY_ADDRESS, or else a local Ray.",
    )
    shards: int = Field(1, ge=1, description="Actors that apply events; each owns some users.")
    min_extractors: int = Field(0, ge=0, description="Extractors kept when there is no work.")
    max_extractors: int | None = Field(
        None, ge=1, description="The most extractors. By default, as many as fit the cluster at start."
    )
    extractor_cpus: int | None = Field(
        None, ge=1, description="Cores for each extractor. By default up to 4."
    )
    extractor_gpus: float | None = Field(
        None,
        ge=0,
        le=1,
        description="GPUs for each extractor, or a fraction. By default up to four extractors share one; "
        "but each gets a whole one if their cores or greatest number are set.",
    )
    extractor_idle_s: float = Field(60, gt=0, description="How long an extractor above the minimum may idle.")
    retrain_delay_s: float = Field(
        10,
        gt=0,
        description="Retrain and purge after a user is quiet this long, or busy for ten times as long.",
    )


class KafkaSettings(Settings):
    brokers: str = Field("127.0.0.1:9092", description="Kafka's bootstrap servers, separated by commas.")
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="How to connect to Kafka."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "SCRAM-SHA-512", description="Used with a SASL protocol."
    )
    sasl_username: str | None = Field(None, description="Used with a SASL protocol.")
    sasl_password: SecretStr | None = Field(None, description="Best given as a variable or in the file.")
    ssl_cafile: AbsolutePath | None = Field(
        None, description="Certificates to trust instead of the system's."
    )
    ssl_certfile: AbsolutePath | None = Field(None, description="A client certificate.")
    ssl_keyfile: AbsolutePath | None = Field(None, description="The client certificate's key.")
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = Field(
        "lz4", description="The codec for what is sent. Every codec is read."
    )


class TopicSettings(KafkaSettings):
    events_topic: str = Field("personrec.events", description="Input events, keyed by user.")
    suggestions_topic: str = Field("personrec.suggestions", description="photo.people records.")
    receipts_topic: str = Field("personrec.receipts", description="Erasure receipts.")
    dead_letters_topic: str = Field("personrec.dead-letters", description="Messages that could not be used.")


class DaemonSettings(TopicSettings):
    """What a long-running consumer needs."""

    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="How much to log.")
    session_timeout_s: float = Field(20, ge=1, description="How long Kafka waits for a silent consumer.")
    http_host: str = Field("127.0.0.1", description="The address of /metrics, /healthz and /readyz.")
    http_port: int = Field(0, ge=0, le=65535, description="Their port; with 0, a free one, which is logged.")


class ServeSettings(DaemonSettings, PipelineSettings):
    group: str = Field("personrec", description="The consumer group.")
    rebind: bool = Field(
        False, description="Bind the store to this group and topic, whatever either was bound to, and end."
    )
    min_extractors: int = Field(1, ge=0, description="Extractors kept when there is no work.")

    @property
    def topics(self) -> tuple[str, ...]:
        return self.events_topic, self.suggestions_topic, self.receipts_topic, self.dead_letters_topic


class BridgeSettings(DaemonSettings):
    source_topic: str = Field(description="The platform's topic, which is read and never written.")
    bridge_group: str = Field("personrec-bridge", description="The consumer group on that topic.")
    key_pattern: str = Field(
        "(?P<user_id>[^/]+)/(?P<photo_id>.+)",
        description="For S3: a regular expression for a whole key; it may also name album_id.",
    )
    skip_keys: str | None = Field(
        None, description="For S3: a regular expression found in keys that are not photos."
    )
    skip_version_removals: bool = Field(
        False, description="For S3: pass over the removal of single versions and delete markers."
    )
    mapping: Annotated[list[dict[str, str]] | None, NoDecode, BeforeValidator(_one_or_many)] = Field(
        None, description="Rules for other JSON than S3's: tables in the settings file, or a JSON array."
    )

    @property
    def topics(self) -> tuple[str, ...]:
        return self.source_topic, self.events_topic, self.dead_letters_topic


class ReplaySettings(PipelineSettings, KafkaSettings):
    out: AbsolutePath | None = Field(None, description="A JSONL file that records and receipts are added to.")
    dead_letters: AbsolutePath | None = Field(
        None, description="A JSONL file that dead letters are added to."
    )
    user: Texts = Field((), description="Only this user's events. Repeatable.")
    owner: str | None = Field(
        None, description="For a folder or prefix: whose it is. By default each subfolder is a user."
    )
    listed_at: Instant | None = Field(
        None,
        description="For a manifest, folder or prefix, with --user: when it was listed. "
        "Its photos count as uploaded then, so an earlier opt-out does not keep them out.",
    )
    since: datetime | None = Field(None, description="For Kafka: the first time to read; UTC unless it says.")
    until: datetime | None = Field(None, description="For Kafka: the time to stop before.")
    from_offset: int | None = Field(None, ge=0, description="For Kafka: the first offset to read.")
    to_offset: int | None = Field(None, ge=0, description="For Kafka: the offset to stop before.")
    partition: int | None = Field(None, ge=0, description="For Kafka: only this partition.")
    rate: float | None = Field(None, gt=0, description="At most this many events a second.")
    emit: bool = Field(False, description="With the source 'store': send every current record again.")
    dry_run: bool = Field(False, description="Say what the source holds, and change nothing.")


class ReviewSettings(TopicSettings, ReadingSettings, NamingSettings):
    brokers: str = Field("", description="Send actions to this Kafka, for `serve`, instead of applying them.")
    port: int = Field(0, ge=0, le=65535, description="The page's port on 127.0.0.1; with 0, a free one.")
    hold_s: float = Field(6, ge=0, description="How long an action that has no inverse waits to be undone.")
    retrain_delay_s: float = Field(2, gt=0, description="Without Kafka, retrain after a pause this long.")


# The option is --json, and the method that the field hides is deprecated.
warnings.filterwarnings("ignore", 'Field name "json"')


class LabelledSettings(NamingSettings):
    photos: AbsolutePath | None = Field(
        None, description="The photos' folder, if they are not beside the label, pair or split file."
    )
    json: AbsolutePath | None = Field(None, description="A JSON file for the figures.")  # type: ignore[assignment]


class EvaluateSettings(LabelledSettings, TuningSettings):
    tuning: str | None = Field(None, description="A file from `train`, to evaluate with.")
    html: AbsolutePath | None = Field(
        None, description="A report with plots, and crops of the worst mistakes."
    )
    draws: int = Field(10, ge=0, description="Random draws for accuracy by samples; 0 leaves that out.")
    strict_pairs: bool = Field(False, description="Refuse a flawed pair list, instead of repairing it.")


class TrainSettings(LabelledSettings):
    out: AbsolutePath = Field(description="The .safetensors file to write.")
    attributes: AbsolutePath | None = Field(
        None, description="A CSV of photos and attributes, such as glasses."
    )
    attribute_photos: AbsolutePath | None = Field(
        None, description="The folder of that CSV's photos. By default its own."
    )
