import shutil
import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn

from personrec import Libraries, Models
from personrec_services.review.app import make_app
from personrec_services.review.service import ReviewService
from tests.review.site import USER, Site


@pytest.fixture(scope="session")
def tagged_store(tmp_path_factory, sample, face_models):
    """The sample album by faces alone: Grace is tagged once, and Eileen is an unnamed group."""
    store = tmp_path_factory.mktemp("review")
    with Libraries(store, [sample], Models(face_models, "face")) as libraries:
        library = libraries.of(USER)
        for path in sorted(sample.rglob("*.jpg")):
            library.add(path.stem if path.parent.name == "album" else path.parent.name, path)
        library.tag("Grace", library.record("Grace").people[0].instance_id, "Grace")
    return store


@pytest.fixture
def store(tagged_store, tmp_path):
    return shutil.copytree(tagged_store, tmp_path / "store")


@pytest.fixture
def open_site(store, sample, face_models):
    """Serves the page from this process. By default a held action outwaits the test."""
    with ExitStack() as stack:

        def start(models=face_models, hold_s=600, root=sample):
            service = ReviewService(
                Libraries(store, [root], Models(models)), None, hold_s, retrain_delay_s=0.1
            )
            stack.enter_context(service.working())
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(
                uvicorn.Config(make_app(service, "token"), log_config=None, lifespan="off")
            )
            thread = threading.Thread(target=server.run, args=([listener],))
            site = Site(f"http://127.0.0.1:{listener.getsockname()[1]}/token/", store, service)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            stack.callback(site.http.close)
            return site

        yield start


@pytest.fixture
def site(open_site):
    return open_site()
