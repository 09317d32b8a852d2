"""What a command settles before it applies events: the store's choices, and the models."""

from personrec.errors import SetupError
from personrec.library.extraction import Read
from personrec.library.library import Policy
from personrec.photos.source import PhotoSource
from personrec.store.store import Choices, Store
from personrec.tagger import Tagger
from personrec.vision.instances import CueSet
from personrec.vision.specs import fetch_weights, specs_for
from personrec_services.settings import ModelSettings, TaggingSettings


def fetch_models(settings: ModelSettings, cues: CueSet) -> None:
    for spec in specs_for(cues):
        fetch_weights(spec, settings.models, settings.cache_dir)


def open_store(settings: TaggingSettings, *, may_relax_consent: bool = False) -> CueSet:
    """Check the photo roots, models and store, making the store if need be. Returns this run's cues."""
    PhotoSource(settings.photo_root)
    store = Store(settings.store)
    store.check()
    stored = store.choices() or Choices()
    if (stored.consent, settings.consent) == ("required", "assumed") and not may_relax_consent:
        raise SetupError("This store requires consent; leave out --consent, or change it through serve.")
    cues = settings.cues or stored.cues or "all"
    fetch_models(settings, cues)
    remembered = stored.model_copy(
        update={"consent": settings.consent or stored.consent, "cues": stored.cues or cues}
    )
    store.remember(remembered)
    return cues


def open_tagger(settings: TaggingSettings, read: Read) -> Tagger:
    store = Store(settings.store)
    policy = Policy(store.existing_choices().consent != "required", settings.target_precision)
    return Tagger(store, read, policy, settings.library_cache_mb * 2**20)
