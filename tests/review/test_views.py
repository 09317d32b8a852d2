import io

import pytest
from PIL import ExifTags, Image

from personrec import Libraries
from personrec.photos.source import PhotoSource
from personrec_services.review.actions import Step
from personrec_services.review.journal import Journal
from personrec_services.review.overview import Overview
from personrec_services.review.pictures import Pictures
from personrec_services.review.reasons import reason
from personrec_services.review.views import PAGE_CARDS, view
from tests.review.site import USER
from tests.review.synthetic import fill


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    store = tmp_path_factory.mktemp("synthetic")
    fill(store, store, photos=150, people=6)
    return Libraries(store)


def test_pages_hold_every_photo_once_and_the_newest_first(libraries):
    overview = libraries.query(USER, Overview)
    pages = [view(overview, "photos", "", page)["cards"] for page in (0, 1, 99)]
    assert len(pages[0]) == PAGE_CARDS
    assert [card["opens"]["key"] for cards in pages for card in cards] == [f"p{n}" for n in range(150)][::-1]


def test_the_queue_begins_with_doubt_and_a_hidden_face_is_explained_by_clothes(libraries):
    overview = libraries.query(USER, Overview)
    chances = [instance.guess[1] for instance in overview.queue]
    assert abs(chances[0] - 0.5) < abs(chances[-1] - 0.5)
    hidden = next(each for each in overview.queue if each.person.person_id and not each.person.face_box)
    cards = view(overview, "photo", hidden.photo_id, 0)["cards"]
    [card] = [card for card in cards if card["id"] == hidden.person.instance_id]
    assert "clothes" in card["reason"] and card["witness"]["person_id"] == card["person_id"]


def test_an_overview_made_from_an_earlier_one_equals_a_fresh_one(libraries):
    earlier, library = libraries.query(USER, Overview), libraries.of(USER)
    doubtful = earlier.queue[0]
    library.tag(doubtful.photo_id, doubtful.person.instance_id, "Somebody new")
    library.say("photo.trashed", photo_id="p3")
    assert libraries.query(
        USER, lambda now: Overview(now, earlier).photos == Overview(now).photos != earlier.photos
    )
    library.say("photo.restored", photo_id="p3")


@pytest.mark.parametrize(
    ("evidence", "lead_s", "sentence"),
    [
        (("body", "occasion"), 125, "Same clothes as in this photo, two minutes earlier"),
        (("face", "upper", "body"), -3_600, "Same face and clothes as in this photo, one hour later"),
        (
            ("face", "company"),
            12 * 86_400,
            "Same face as in this photo, 12 days earlier, and in familiar company",
        ),
        (("something new",), None, "Same look as in this photo"),
    ],
)
def test_reasons(evidence, lead_s, sentence):
    assert reason(evidence, lead_s) == sentence


def test_a_crop_is_upright_and_carries_no_metadata(tmp_path):
    stored, exif = Image.new("RGB", (800, 400), "blue"), Image.Exif()
    stored.paste("red", (0, 200, 200, 400))  # Upright, the top left corner.
    exif[ExifTags.Base.Orientation] = 6
    stored.save(tmp_path / "turned.jpg", exif=exif)
    pictures = Pictures(PhotoSource([str(tmp_path)]), USER)
    crop = Image.open(io.BytesIO(pictures.jpeg(str(tmp_path / "turned.jpg"), "small", (0, 0, 0.25, 0.125))))
    assert crop.size == (150, 150) and not crop.getexif()
    assert crop.getchannel("R").getextrema()[0] > 200


def test_an_action_that_never_reaches_the_store_is_reported(libraries):
    now_s, overview = 0, libraries.query(USER, Overview)
    journal, instance = Journal(6, lambda: now_s), overview.queue[0]
    target = {"photo_id": instance.photo_id, "instance_id": instance.person.instance_id}
    journal.add(overview, "Ignored", [Step(type="instance.ignored", data=target)])
    journal.take()
    assert journal.status(overview)["pending"] and not journal.status(overview)["trouble"]
    now_s = 60
    assert journal.status(overview)["trouble"] and not journal.status(overview)["pending"]
