"""What the page shows: each view is one page of cards, as JSON."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Any, Literal, TypeVar
from urllib.parse import urlencode

from personrec_services.review.overview import Instance, Overview, Photo
from personrec_services.review.reasons import reason

Kind = Literal["people", "queue", "photos", "person", "group", "others", "photo"]
Json = dict[str, Any]
Item = TypeVar("Item")
PAGE_CARDS = 60


def view(overview: Overview, kind: Kind, key: str, page: int) -> Json:
    """`key` picks the person, group, photo or kind of others. One that is gone has no cards."""
    counts = {"people": len(overview.people), "queue": len(overview.queue), "photos": len(overview.photos)}
    of_instances = partial(_paged, page=page, card=partial(_instance_card, overview))
    lists = {"person": overview.people, "group": overview.groups, "others": overview.others}
    match kind:
        case "people":
            tiles = [(opens, *item) for opens, each in lists.items() for item in each.items()]
            shown = _paged(tiles, page, lambda tile: _list_card(overview, *tile))
        case "photos":
            shown = _paged(list(overview.photos.values()), page, _photo_card)
        case "queue":
            shown = of_instances(overview.queue)
        case "photo":
            photo = overview.photos.get(key)
            instances = photo.instances if photo else ()
            shown = of_instances(instances, size=len(instances) or 1) | {"photo": photo and _picture(photo)}
        case _:
            shown = of_instances(lists[kind].get(key, []))
    return {**shown, "counts": counts}


def list_id(opens: str, key: str) -> str:
    """The id of the card that opens a list."""
    return f"{opens}/{key}"


def _paged(items: Sequence[Item], page: int, card: Callable[[Item], Json], size: int = PAGE_CARDS) -> Json:
    pages = max(ceil(len(items) / size), 1)
    page = min(page, pages - 1)
    cards = [card(item) for item in items[page * size : (page + 1) * size]]
    return {"cards": cards, "total": len(items), "page": page, "pages": pages}


def _address(photo: Photo, **what: str) -> str:
    """With the upload's origin in it, so that the page fetches a new version's pixels."""
    owner = {"user": photo.record.user_id, "photo": photo.record.photo_id, "origin": photo.upload.upload_id}
    return f"api/picture?{urlencode(owner | what)}"


def _picture(photo: Photo) -> Json:
    record = photo.record
    return {
        "photo_id": record.photo_id,
        "width": record.width,
        "height": record.height,
        "problem": photo.problem,
        "large": _address(photo, size="large"),
        "small": _address(photo, size="small"),
    }


def _photo_card(photo: Photo) -> Json:
    people = [each.person for each in photo.instances if each.person.status != "ignored"]
    return {
        "id": list_id("photo", photo.record.photo_id),
        "opens": {"kind": "photo", "key": photo.record.photo_id},
        "image": None if photo.problem else _address(photo, size="small"),
        "names": [person.person_id for person in people if person.person_id],
        "count": len(people),
    }


def _list_card(overview: Overview, opens: str, key: str, instances: Sequence[Instance]) -> Json:
    tagged = [each for each in instances if each.person.status == "tagged"]
    cover = max((tagged or instances)[:PAGE_CARDS], key=lambda each: _face_px(overview, each))
    return {
        "id": list_id(opens, key),
        "opens": {"kind": opens, "key": key},
        "image": _seen(overview, cover)["image"],
        "count": len(instances),
        "tagged": len(tagged),
    }


def _face_px(overview: Overview, instance: Instance) -> float:
    _, top, _, bottom = instance.person.face_box or (0, 0, 0, 0)
    return (bottom - top) * (overview.photos[instance.photo_id].record.height or 0)


def _seen(overview: Overview, instance: Instance) -> Json:
    photo, person = overview.photos[instance.photo_id], instance.person
    return {
        "id": person.instance_id,
        "image": _address(photo, instance=person.instance_id),
        "photo": _picture(photo),
        **person.model_dump(include={"box", "head_box", "status", "person_id", "group_id", "alternatives"}),
    }


def _instance_card(overview: Overview, instance: Instance) -> Json:
    name, chance = instance.guess or (None, None)
    card = {**_seen(overview, instance), "guess": name, "confidence": chance}
    if name and (witness := overview.instances.get(instance.prediction.witness_id or "")):
        here_s, there_s = (overview.photos[each.photo_id].taken_at_s for each in (instance, witness))
        lead_s = None if here_s is None or there_s is None else here_s - there_s
        return card | {
            "witness": _seen(overview, witness),
            "reason": reason(instance.person.evidence, lead_s),
        }
    tags = (each for each in overview.people.get(name or "", ()) if each.person.status == "tagged")
    if example := next(tags, None):
        return card | {"witness": _seen(overview, example), "reason": "A tagged photo, for comparison"}
    return card
