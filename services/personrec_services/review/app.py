"""The page's routes."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.types import ASGIApp

from personrec.errors import InputError
from personrec.photos.redact import redact
from personrec.store.files import UnreadableStoreError
from personrec.store.log import CommitLog, user_key
from personrec_services.review import views
from personrec_services.review.actions import Step
from personrec_services.review.guard import Guard
from personrec_services.review.pictures import Size
from personrec_services.review.service import EXPECTED, ReviewService

_PAGE_USERS = 24
Page = Annotated[int, Query(ge=0)]


class Asked(BaseModel):
    label: str = Field(max_length=2_000)
    steps: list[Step] = Field(min_length=1, max_length=views.PAGE_CARDS)


def make_app(service: ReviewService, token: str) -> ASGIApp:
    app = FastAPI(openapi_url=None, exception_handlers=dict.fromkeys(EXPECTED, _explain))
    store = service.libraries.store

    @app.get("/api/users")
    def users(page: Page = 0) -> views.Json:
        """The store names its folders by hash, so each id is read from the user's own files."""
        keys, user_ids = store.user_keys(), []
        known = {user_key(user_id): user_id for user_id in service.overviews.user_ids()}
        for key in keys[page * _PAGE_USERS : (page + 1) * _PAGE_USERS]:
            with suppress(UnreadableStoreError):
                user_ids.append(known.get(key) or CommitLog(store.blobs, key).owner())
        return {"user_ids": sorted(filter(None, user_ids)), "more": len(keys) > (page + 1) * _PAGE_USERS}

    @app.get("/api/view")
    def view(user: str, kind: views.Kind, key: str = "", page: Page = 0) -> views.Json:
        overview = service.overviews.open(user).overview
        return views.view(overview, kind, key, page) | service.journal.status(overview)

    @app.get("/api/names")
    def names(user: str) -> list[str]:
        return list(service.overviews.open(user).overview.people)

    @app.get("/api/picture")
    def picture(user: str, photo: str, size: Size = "small", instance: str | None = None) -> Response:
        opened = service.overviews.open(user)
        found = opened.overview.photos.get(photo)
        heads = {each.instance_id: each.head_box for each in found.record.people} if found else {}
        if found is None or (instance and instance not in heads):
            return JSONResponse({"detail": "There is no such picture."}, 404)
        jpeg = opened.pictures.jpeg(found.upload.uri, size, heads.get(instance or ""))
        return Response(jpeg, media_type="image/jpeg")

    @app.post("/api/act", status_code=202)
    def act(user: str, asked: Asked) -> None:
        service.journal.add(service.overviews.open(user).overview, asked.label, asked.steps)

    @app.post("/api/undo", status_code=202)
    def undo(user: str) -> None:
        service.journal.undo(service.overviews.open(user).overview)

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return Guard(app, token)


async def _explain(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": redact(str(error))}, 409 if isinstance(error, InputError) else 503)
