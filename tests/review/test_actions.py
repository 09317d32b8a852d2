import gc
import weakref
from contextlib import closing

import pytest

from personrec import SetupError
from personrec_services.commands.review import review
from personrec_services.kafka.topics import message_of
from personrec_services.settings import ReviewSettings
from tests.review.site import USER, review_command
from tests.services.harness import Reader, Topics, eventually

BALLOON = {"photo_id": "3-face-behind-a-balloon", "box": [0.18, 0.22, 0.33, 0.48], "part": "head"}


@pytest.mark.parametrize(
    ("status", "event_type", "data"),
    [
        ("suggested", "person.tagged", {"person_id": "Grace"}),
        ("suggested", "person.tagged", {"person_id": "Rejected"}),
        ("tagged", "person.tagged", {"person_id": "Hopper"}),
        ("tagged", "person.untagged", {}),
        ("tagged", "instance.ignored", {}),
    ],
)
def test_undo_restores_the_feedback_exactly_and_needs_no_models(
    open_site, tmp_path, status, event_type, data
):
    site = open_site(models=tmp_path / "no models")
    card = site.card(status)
    site.library.reject(card["photo"]["photo_id"], card["id"], "Rejected")
    before = site.feedback()
    site.act(event_type, card, **data).raise_for_status()
    site.wait()
    assert site.feedback() != before
    site.undo().raise_for_status()
    site.wait()
    assert site.feedback() == before
    assert site.undo().json()["detail"] == "There is nothing to undo."


def test_what_has_no_inverse_is_held_and_undo_never_sends_it(site):
    card, before = site.card("suggested"), site.feedback()
    site.act("suggestion.rejected", card, person_id="Grace")
    site.act("person.merged", person_id="Grace", into="Hopper")
    site.act("person.tagged", person_id="Eileen", **BALLOON)
    held = site.view("people")
    assert set(held["pending"]) == {card["id"], "person/Grace"} and len(held["drawn"]) == 1
    for _ in range(3):
        site.undo().raise_for_status()
    assert not site.view("people")["busy"] and site.feedback() == before


def test_it_is_too_late_to_undo_once_the_hold_is_over(open_site):
    site = open_site(hold_s=0)
    site.act("person.merged", person_id="Grace", into="Hopper")
    site.wait()
    assert "Too late" in site.undo().json()["detail"]
    assert site.card("tagged", "Hopper")


def test_a_held_action_does_not_outrank_a_later_one(open_site):
    site = open_site(hold_s=1)
    card = site.card("suggested")
    site.act("suggestion.rejected", card, person_id="Grace")
    site.act("person.tagged", card, person_id="Grace")
    site.wait()
    assert site.feedback()[card["id"]].tag == "Grace"


def test_a_box_that_needs_missing_models_says_so(open_site, tmp_path):
    site = open_site(models=tmp_path / "no models", hold_s=0)
    site.act("person.tagged", person_id="Eileen", **BALLOON)
    assert "no models" in eventually(lambda: site.view("people")["trouble"])["problem"]


def test_an_erasure_empties_the_caches_without_a_request(site):
    card = site.card("suggested")
    site.http.get(card["image"]).raise_for_status()
    site.act("suggestion.rejected", card, person_id="Grace")
    opened = site.service.overviews.refresh(USER)
    held = [weakref.ref(each) for each in (opened.overview, opened.pictures)]
    held.append(
        site.service.libraries.query(USER, lambda library: weakref.ref(library.state.facts._committed))
    )
    del opened
    site.library.erase()
    eventually(lambda: gc.collect() >= 0 and not any(reference() for reference in held))
    assert site.http.get(card["image"]).status_code == 404
    assert site.view("people")["last"] is None
    assert site.http.get("api/users").json()["user_ids"] == []


def test_stopping_sends_what_is_held_and_settles(store, sample):
    with review_command(store, photo_root=sample, hold_s=600, retrain_delay_s=600) as site:
        site.act("person.merged", person_id="Grace", into="Hopper").raise_for_status()
    assert site.library.record("Grace").people[0].person_id == "Hopper"
    assert not site.library.libraries.store.outbox.of_user(USER, None)


def test_a_mistyped_store_is_not_made(tmp_path, sample):
    with pytest.raises(SetupError, match="There is no store"):
        review(ReviewSettings(store=str(tmp_path / "typo"), photo_root=str(sample)))
    assert not (tmp_path / "typo").exists()


def test_with_kafka_an_action_is_sent_and_shown_once_another_process_applies_it(store, sample, broker):
    with (
        Topics(broker) as topics,
        closing(Reader(broker.address, topics.options["events_topic"], topics.partitions)) as events,
        review_command(store, photo_root=sample, **topics.options) as site,
    ):
        card = site.card("suggested")
        site.act("person.tagged", card, person_id="Hopper").raise_for_status()
        [sent] = eventually(events.all)
        assert sent.key == USER.encode()
        assert card["id"] in site.view("people")["pending"] and site.feedback()[card["id"]].tag is None
        site.library.libraries.apply(USER, [message_of(sent).content])
        assert site.card("tagged", "Hopper")["id"] == card["id"]
        assert not site.view("people")["pending"]
