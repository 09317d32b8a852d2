"""A model upgrade of a store's users, and whether the store may follow them."""

from collections.abc import Callable, Sequence
from functools import partial

from personrec.errors import SetupError
from personrec.users.upgrade import are_few
from personrec_services.replay.listings import read_users
from personrec_services.replay.run import Summary
from personrec_services.replay.stream import Source


def run_upgrade(run: Callable[[Source, str], Summary], location: str, users: Sequence[str]) -> Summary:
    """Without `users`, of everybody. Raises SetupError if anybody could not be switched."""
    summary = run(partial(read_users, location, "upgrade", users), "Changing models")
    outcomes, photos = summary.upgraded_users, summary.upgraded_photos
    held, undecided = outcomes.get("held", 0), outcomes.get("undecided", 0)
    # A bug leaves a user with no outcome at all.
    held += summary.dead_letters.get("internal_error", 0)
    if held or (undecided and not are_few(photos.get("gone", 0), sum(photos.values()))):
        reasons = ", ".join(f"{count} {reason}" for reason, count in summary.dead_letters.items())
        raise SetupError(
            f"The upgrade stopped short of {held + undecided} users, whose photos could not be read "
            f"({reasons}), and the store is not switched. Check --photo-root (for `tag`, --known), or delete "
            "the photos that are gone for good, and run again to go on."
        )
    if undecided:
        run(partial(read_users, location, "switch", users), "Switching")
    return summary
