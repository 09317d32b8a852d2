"""Times the review page on 10,000 made-up photos: `python -m benchmarks.review FOLDER`."""

import statistics
import sys
import time
import uuid
from functools import partial
from pathlib import Path

import psutil
from PIL import Image

from personrec_services.folders.sample import make_sample
from tests.review.site import chromium, review_command
from tests.review.synthetic import fill
from tests.services.harness import eventually

PHOTOS, PEOPLE = 10_000, 100


def make(folder):
    album, _ = make_sample(folder / "sample")
    Image.open(album / "1-arriving.jpg").resize((4000, 3000)).save(folder / "large.jpg", quality=90)
    for number in range(PHOTOS):
        (folder / f"p{number}.jpg").hardlink_to(folder / "large.jpg")
    fill(folder / "store", folder, PHOTOS, PEOPLE)


def measure(site):
    server = psutil.Process().children()[0]

    def report(what, work, times=1, pause_s=0):
        seconds, cpu_s = [], sum(server.cpu_times()[:2])
        for _ in range(times):
            time.sleep(pause_s)
            started_s = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started_s)
        cpu_s = (sum(server.cpu_times()[:2]) - cpu_s) / times
        spread = f"median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s of {times}"
        print(f"{what}: {spread}; server CPU {cpu_s:.3f} s each", flush=True)

    def confirm():
        card = site.view("queue")["cards"][0]
        site.act("person.tagged", card, person_id=card["guess"]).raise_for_status()
        site.wait()

    report("first view", lambda: print(site.view("people")["counts"]))
    name = site.view("people")["cards"][0]["opens"]["key"]
    for kind, key in (("people", ""), ("person", name), ("queue", ""), ("photos", ""), ("photo", "p7")):
        report(f"view of {kind}", partial(site.view, kind, key), 20)
    crops = iter(card["image"] for card in site.view("person", name)["cards"])
    report("a crop that is not cached", lambda: site.http.get(next(crops)).raise_for_status(), 20)
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        report("page load", lambda: (page.goto(site.url), page.wait_for_selector(".card")))
    site.library.tag("p1", site.view("photo", "p1")["cards"][0]["id"], other := uuid.uuid4().hex)
    report("another process's commit", lambda: eventually(lambda: site.view("person", other)["cards"]))
    report("confirm, until a view shows it", confirm, 10)
    report("view around the retraining", partial(site.view, "queue"), 100, pause_s=0.2)
    print(f"memory: {server.memory_info().rss >> 20} MiB; load: {psutil.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    scratch = Path(sys.argv[1]).absolute()
    if not (scratch / "store").exists():
        make(scratch)
    with review_command(scratch / "store", photo_root=scratch) as running:
        measure(running)
