"""`review`: a local page over a store."""

import secrets
import signal
import socket
from contextlib import ExitStack, suppress

import typer

from personrec.errors import SetupError
from personrec.store.store import Store
from personrec_services.settings import ReviewSettings

_HOST = "127.0.0.1"


def review(settings: ReviewSettings) -> None:
    """See who was found in a store's photos, and why; name and correct them. Serves a page on loopback."""
    import uvicorn

    from personrec.api import Libraries, Models
    from personrec_services.review.app import make_app
    from personrec_services.review.publishing import publishing
    from personrec_services.review.service import ReviewService

    Store(settings.store).existing_config()
    if not settings.photo_root:
        raise SetupError("Set --photo-root to where the photos are; the store holds no pixels to show.")
    models = Models(settings.models, settings.cues, settings.device, settings.cache_dir)
    libraries = Libraries(
        settings.store, settings.photo_root, models, target_precision=settings.target_precision
    )
    # Uvicorn raises the signal again once it has stopped, and held actions have yet to be sent by then.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.port))
        publish = stack.enter_context(publishing(settings)) if settings.brokers else None
        service = ReviewService(libraries, publish, settings.hold_s, settings.retrain_delay_s)
        stack.enter_context(service.working())
        token = secrets.token_urlsafe(24)
        config = uvicorn.Config(
            make_app(service, token), log_config=None, access_log=False, lifespan="off", ws="none"
        )
        typer.echo(f"http://{_HOST}:{listener.getsockname()[1]}/{token}/")
        where = f"sent to {settings.events_topic}" if publish else "saved in the store"
        typer.echo(
            f"Open that address, and keep it to yourself. Changes are {where}. Ctrl-C stops.", err=True
        )
        uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError:
        raise SetupError(f"Cannot listen on {_HOST}:{port}; choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each small answer waits 40 ms.
    return listener
