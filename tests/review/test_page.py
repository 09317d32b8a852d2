import re

import pytest
from playwright.sync_api import expect

from personrec import Libraries, Models
from tests.review.site import chromium
from tests.services.harness import eventually

MARKUP = '<img src=x onerror="alert(1)"> & </bdi>'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a site. Any script error, refused load or request to another address fails the test."""
    complaints = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:

        def open_page(site):
            page = context.new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", lambda error: complaints.append(error))
            page.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
            page.on("request", lambda asked: asked.url.startswith(site.url) or complaints.append(asked.url))
            page.goto(site.url)
            expect(page.locator(".card").first).to_be_visible()
            return page

        yield open_page
    assert not complaints


def go(page, key, heading):
    page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text(heading)


def answer(page, text):
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def tile(page, text):
    return page.locator(".card", has_text=text)


def tags(site):
    return sorted(said.tag for said in site.feedback().values() if said.tag)


def test_a_group_is_named_by_keyboard_and_the_name_is_only_text(site, visit):
    page = visit(site)
    page.keyboard.press("ArrowDown")
    go(page, "Enter", "Unnamed group")
    members = page.locator(".card").count()
    for key in ("Space", "g"):
        page.keyboard.press(key)
    answer(page, MARKUP)
    # The one left out is not tagged, and comes back as a suggestion.
    expect(tile(page, MARKUP).locator(".detail")).to_have_text(f"{members} photos · 1 to confirm")
    assert tags(site) == [MARKUP] * (members - 1) + ["Grace"]
    assert page.url == site.url
    page.keyboard.press("z")
    expect(tile(page, MARKUP)).to_have_count(0)
    assert tags(site) == ["Grace"]


def test_the_queue_gives_reasons_and_takes_quick_answers(site, visit):
    page = visit(site)
    go(page, "q", "Worth a look")
    expect(page.locator("aside h2")).to_have_text("Is this Grace?")
    expect(page.locator(".reason")).to_contain_text(re.compile(r"Same face.* as in this photo, \w+ minutes"))
    page.wait_for_function("() => [...document.querySelectorAll('.stage img')].every((i) => i.naturalWidth)")
    first, second, third = (card["id"] for card in site.view("queue")["cards"])
    for key in "yin":
        page.keyboard.press(key)
    expect(page.locator("#news")).to_contain_text("Not GraceHeld for")
    eventually(lambda: site.feedback()[first].tag and site.feedback()[second].ignored)
    for key, news in (("z", "Ignored"), ("y", "Tagged Grace")):
        page.keyboard.press(key)
        expect(page.locator("#news")).to_contain_text(news)
    expect(page.locator(".empty")).to_contain_text("Nothing needs a look")
    assert site.feedback()[third].tag == "Grace"


def test_suggestions_are_confirmed_together_and_a_person_is_merged(open_site, visit):
    site = open_site(hold_s=0)
    page = visit(site)
    go(page, "Enter", "Grace")
    page.keyboard.press("Shift+Y")
    expect(page.locator(".card.tagged")).to_have_count(4)
    page.keyboard.press("m")
    answer(page, "Hopper")
    expect(tile(page, "Hopper").locator(".name")).to_have_text("Hopper")
    assert tags(site) == ["Hopper"] * 4


@pytest.mark.parametrize("by", ["pointer", "keyboard"])
def test_a_drawn_box_makes_a_tagged_instance_there(open_site, visit, by):
    site = open_site(hold_s=0)
    page = visit(site)
    go(page, "a", "All photos")
    tile(page, "5-coffee").click()
    frame = page.locator(".canvas .frame").bounding_box()
    if by == "pointer":
        wanted = (0.2, 0.3, 0.4, 0.6)
        for (x, y), then in ((wanted[2:], page.mouse.down), (wanted[:2], page.mouse.up)):
            page.mouse.move(frame["x"] + x * frame["width"], frame["y"] + y * frame["height"], steps=3)
            then()
    else:
        wanted = (0.5 - 0.2 / 3 - 0.02, 0.4, 0.5 + 0.2 / 3 - 0.02, 0.63)
        for key in ["b", *["ArrowLeft"] * 2, *["Shift+ArrowDown"] * 3, "Enter"]:
            page.keyboard.press(key)
    answer(page, "Joe")
    expect(page.locator(".canvas .box.head.tagged")).to_contain_text("Joe")
    assert site.library.record("5-coffee").people[0].head_box == pytest.approx(wanted, abs=0.005)


def test_users_are_chosen_and_an_erased_one_leaves_the_page(site, visit, store, sample, face_models):
    other = Libraries(store, [sample], Models(face_models)).of(MARKUP)
    other.add(MARKUP, sample / "known/Grace/portrait.jpg")
    page = visit(site)
    tile(page, MARKUP).click()
    expect(page.locator(".card .name")).to_have_text(["Not recognised"])
    go(page, "a", "All photos")
    go(page, "Enter", MARKUP)
    other.erase()
    expect(page.locator("img")).to_have_count(0)
    go(page, "s", "Choose a user")
    expect(page.locator(".card")).to_have_text(["ann"])


def test_photos_outside_the_roots_are_explained(open_site, visit, tmp_path):
    page = visit(open_site(root=tmp_path))
    expect(page.locator("#news.problem")).to_contain_text("photo root")


def test_a_narrow_window_needs_no_sideways_scrolling(site, visit):
    page = visit(site)
    page.set_viewport_size({"width": 360, "height": 700})
    for key, heading in (("Enter", "Grace"), ("q", "Worth a look"), ("a", "All photos")):
        go(page, key, heading)
        for part in ("body", "main"):
            assert page.locator(part).evaluate("(each) => each.scrollWidth <= each.clientWidth")
