"""What a command settles before it applies events: the store's config, and the models."""

from pathlib import Path

from personrec.errors import SetupError
from personrec.library.extraction import Read
from personrec.library.policy import Policy
from personrec.models.bundle import Bundle, CueSet
from personrec.models.specs import fetch_weights
from personrec.models.tuning import Tuning
from personrec.photos.source import PhotoSource
from personrec.reader import versions_with_retries
from personrec.store.store import Store, StoreConfig
from personrec.users.applying import Applier
from personrec.users.writer import Writer
from personrec_services.settings import ModelSettings, TaggingSettings, TuningSettings


def fetch_models(settings: ModelSettings, cues: CueSet) -> None:
    for spec in Bundle(cues).specs:
        fetch_weights(spec, settings.models, settings.cache_dir)


def given_tuning(settings: TuningSettings) -> Tuning | None:
    if settings.tuning is None or settings.tuning == "none":
        return None
    return Tuning.from_bytes(Path(settings.tuning).expanduser().read_bytes(), settings.tuning)


def run_tuning(settings: TaggingSettings) -> Tuning | None:
    """The tuning that this run's extractors apply: the one given, or else the store's."""
    store = Store(settings.store)
    stored = None if settings.tuning else (store.config() or StoreConfig()).tuning
    return store.tuning(stored) if stored else given_tuning(settings)


def remember_models(settings: TaggingSettings, bundle: Bundle) -> None:
    """After an upgrade, later runs go on with this run's cues and tuning."""
    store, cues, tuning = Store(settings.store), bundle.cue_set, bundle.tuning
    store.remember(store.existing_config().model_copy(update={"cues": cues, "tuning": tuning and tuning.id}))


def open_store(
    settings: TaggingSettings, *, may_relax_consent: bool = False, may_change_models: bool = False
) -> Bundle:
    """Check the photo roots, models and store, making the store if need be. Returns this run's models."""
    PhotoSource(settings.photo_root)
    store = Store(settings.store)
    store.check()
    stored = store.config() or StoreConfig()
    if (stored.consent, settings.consent) == ("required", "assumed") and not may_relax_consent:
        raise SetupError("This store requires consent; leave out --consent, or change it through serve.")
    cues = settings.cues or stored.cues or "all"
    tuning = run_tuning(settings)
    if stored.cues and not may_change_models:
        _check_same_models(stored, cues, tuning)
    fetch_models(settings, cues)
    bundle = Bundle(cues, tuning)
    if tuning and settings.tuning:
        store.keep_tuning(tuning)
    if tuning and not stored.cues:
        stored = stored.model_copy(update={"tuning": tuning.id})
    remembered = stored.model_copy(
        update={"consent": settings.consent or stored.consent, "cues": stored.cues or cues}
    )
    store.remember(remembered)
    return bundle


def _check_same_models(stored: StoreConfig, cues: CueSet, tuning: Tuning | None) -> None:
    """New photos could not be compared with the stored ones."""
    for name, theirs, ours in (("cues", stored.cues, cues), ("tuning", stored.tuning, tuning and tuning.id)):
        if ours != theirs:
            raise SetupError(
                f"This store has the {name} {theirs or 'none'!r}, not {ours or 'none'!r}; leave out --{name} "
                f"(and PERSONREC_{name.upper()}), or change the store with `replay store --{name}`."
            )


def open_writer(settings: TaggingSettings, live: bool) -> Writer:
    store = Store(settings.store)
    policy = Policy(store.existing_config().consent != "required", settings.target_precision)
    return Writer(store, policy, settings.library_cache_mb * 2**20, is_backfill=not live)


def open_applier(settings: TaggingSettings, read: Read, live: bool) -> Applier:
    buckets = PhotoSource([root for root in settings.photo_root if root.lower().startswith("s3://")])
    return Applier(
        open_writer(settings, live), read, versions_with_retries(buckets, settings.fetch_deadline_s)
    )
