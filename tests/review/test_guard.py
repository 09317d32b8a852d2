import httpx
import pytest

from tests.review.site import USER


@pytest.mark.parametrize("prefix", ["", "toke/", "tokens/", "tökén/"])
def test_nothing_is_served_without_the_token(site, prefix):
    for path in ("", "main.js", "api/users", f"api/view?user={USER}&kind=people"):
        assert site.http.get(httpx.URL(site.url).join(f"/{prefix}{path}")).status_code == 403


def test_other_host_names_and_origins_are_refused(site):
    assert site.http.get("api/users", headers={"Host": "localhost:8000"}).json()["user_ids"] == [USER]
    assert site.http.get("api/users", headers={"Host": "127.0.0.1.example.test"}).status_code == 403
    site.http.headers["Origin"] = "http://127.0.0.1:1"
    assert site.act("instance.ignored", {"id": "x", "photo": {"photo_id": "Grace"}}).status_code == 403


def test_the_browser_may_keep_nothing_and_load_from_nowhere_else(site):
    for path in ("", "api/users", site.card("tagged")["image"], "missing"):
        headers = site.http.get(path).headers
        assert headers["Cache-Control"] == "no-store"
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_the_address_works_without_its_last_slash(site):
    assert site.http.get(site.url.rstrip("/"), follow_redirects=True).url == site.url


def test_only_feedback_on_what_is_shown_is_accepted(site):
    card, before = site.card("tagged"), site.feedback()
    assert site.act("user.erased").status_code == 422
    assert site.act("instance.ignored", card, user_id="somebody else").status_code == 422
    assert "person_id" in site.act("person.tagged", card, person_id="").json()["detail"]
    assert site.act("person.tagged", card, photo_id="deleted", person_id="Ann").status_code == 409
    assert site.act("person.merged", person_id="Nobody", into="Grace").status_code == 409
    site.wait()
    assert site.feedback() == before


def test_a_picture_belongs_to_its_user(site):
    address = site.card("tagged")["image"]
    assert site.http.get(address).headers["Content-Type"] == "image/jpeg"
    assert site.http.get(address.replace(f"user={USER}", "user=bob")).status_code == 404
