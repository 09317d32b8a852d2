"""`inspect`: what the store holds, and whether it is whole."""

import json
from functools import partial
from typing import Annotated, Any

import typer

from personrec.store.log import user_key
from personrec.store.store import Store, unknown_user
from personrec.users.inspection import health, summary
from personrec.users.writer import Writer
from personrec_services.settings import StoreSettings


def inspect(
    settings: StoreSettings,
    user: Annotated[
        str | None, typer.Argument(help="A user's id. Without one, every user is checked.")
    ] = None,
) -> None:
    """Print a user's counts, people, versions and store health as JSON. Exits 1 if anything is unreadable."""
    store = Store(settings.store)
    writer = Writer(store, cache_bytes=0)
    report: dict[str, Any] = {"store": store.existing_config().model_dump(exclude={"announced_through"})}
    if user is None:
        users = report["users"] = [health(store, key) for key in store.user_keys()]
    else:
        users = [health(store, user_key(user))]
        if users[0].get("revision") == 0:
            raise unknown_user(user)
        report |= users[0] | {"user_id": user}
        if users[0]["health"] == "ok":
            report |= writer.query(user, partial(summary, store=store))
    typer.echo(json.dumps(report, indent=2))
    raise typer.Exit(any(each["health"] != "ok" for each in users))
