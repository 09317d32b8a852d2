"""The real commands, with the real models."""

import json
import shutil

import lxml.html
import pytest
from PIL import ImageEnhance, ImageOps

from personrec.evaluation.extracted import Extracted
from personrec.models.tuning import Tuning
from personrec_services.folders.sample import portraits
from tests.services.harness import personrec

HOSTILE = "<img src=x onerror=alert(1)> [red]{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def models(tmp_path_factory, cache_dir, face_models):
    """The converted models are shared with other tests, and the feature cache is not."""
    own = tmp_path_factory.mktemp("cache")
    for name in ("hub", "openvino"):
        (cache_dir / name).mkdir(exist_ok=True)
        (own / name).symlink_to(cache_dir / name)
    return {"models": face_models, "cache_dir": own}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two people in two albums each. Grace's last photo is really of Eileen, and one file is broken."""
    root, faces = tmp_path_factory.mktemp("people"), portraits()
    for person, name in (("Eileen", HOSTILE), ("Grace", "Grace")):
        for shot in range(4):
            image = ImageEnhance.Brightness(faces["Eileen" if shot == 3 else person]).enhance(1 - shot / 20)
            path = root / name / f"album {shot % 2}" / f"{shot}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            (ImageOps.mirror(image) if shot % 2 else image).save(path)
    (root / "Grace" / "broken.jpg").write_text("not a photo")
    return root


@pytest.fixture(scope="module")
def evaluated(folders, models, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    done = personrec("evaluate", folders, json=out / "r.json", html=out / "r.html", draws=1, **models)
    return done.stdout, json.loads((out / "r.json").read_text()), (out / "r.html").read_text()


def test_a_folder_for_each_person_gets_every_method_and_its_copies_reported(evaluated):
    printed, results, _ = evaluated

    album = results["closed_world"]["album"]
    methods = {"chance", "h_rgb", "f", "h", "u", "b", "s", "h_face", "face_only", "naeil", "naeil2", "ours"}
    assert {name for name in album["accuracy"] if not name.endswith("_interval")} == methods
    assert all(f" {name} " in printed for name in methods)
    assert album["duplicates"]["near"] == 0 < results["closed_world"]["original"]["duplicates"]["near"]
    assert (results["photos"], results["people"]) == (8, 2)
    assert results["notes"][0].startswith("Grace/broken.jpg was left out")
    ours = results["open_world"]["methods"]["ours"]
    assert (ours["right"], ours["given"], ours["precision"]) == (3, 4, 0.75)
    [mistake] = results["open_world"]["mistakes"]
    assert (mistake["file"], mistake["guess"]) == ("Grace/album 1/3.jpg", HOSTILE)


def test_the_page_stands_alone_and_shows_names_as_text(evaluated):
    page = lxml.html.fromstring(evaluated[2])

    sources = page.xpath("//@src | //@href")
    assert len(sources) == 7 and all(source.startswith("data:image/") for source in sources)
    assert not page.xpath("//script | //@onerror")
    assert HOSTILE in page.xpath("//figcaption")[0].text_content()


def test_the_cache_spares_the_models_until_a_photo_changes(folders, models, evaluated, tmp_path):
    file = "Grace/album 0/0.jpg"
    shutil.copytree(folders / "Grace", tmp_path / "Grace")
    counted = []
    extracted = Extracted(
        "all",
        models["cache_dir"],
        models["models"],
        "cpu",
        lambda each, count, _: counted.append(count) or each,
    )

    before = extracted.main_heads(tmp_path, [file])
    assert not counted
    ImageOps.mirror(portraits()["Grace"]).save(tmp_path / file)
    assert extracted.main_heads(tmp_path, [file]) != before
    assert counted == [1]


def test_real_pairs_are_verified(shared_photos, models, tmp_path):
    lines = (shared_photos / "lfw-pairs" / "pairsDevTest.txt").read_text().splitlines()
    (tmp_path / "pairs.txt").write_text("\n".join(lines[1:21] + lines[501:525]))

    personrec(
        "evaluate",
        tmp_path / "pairs.txt",
        photos=shared_photos / "lfw-pairs",
        json=tmp_path / "r.json",
        **models,
    )

    verification = json.loads((tmp_path / "r.json").read_text())["verification"]
    assert (verification["pairs"], verification["dropped"]["unbalanced"]) == (40, 4)
    assert 0.9 <= verification["accuracy"] <= 1


def test_a_file_trained_on_real_photos_can_be_evaluated_with(shared_photos, models, tmp_path):
    _, *rows = (shared_photos / "portraits" / "labels.csv").read_text().splitlines()
    for row in (row for row in rows if row.split(",")[1] in {f"p{number}" for number in range(16)}):
        file, person = row.split(",")[:2]
        (tmp_path / "people" / person).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(shared_photos / "portraits" / file, tmp_path / "people" / person / file)
    out = tmp_path / "tuned.safetensors"

    trained = personrec("train", tmp_path / "people", out=out, cues="face", **models)
    personrec("evaluate", tmp_path / "people", tuning=out, draws=0, json=tmp_path / "r.json", **models)

    results, tuning = json.loads((tmp_path / "r.json").read_text()), Tuning.from_bytes(out.read_bytes(), out)
    assert tuning.id in trained.stdout and results["cue_versions"]["face"].endswith(tuning.id)
    assert results["open_world"]["methods"]["ours"]["recall"] > 0.9


def test_a_mistake_in_the_paths_is_told_before_the_work(folders, models):
    done = personrec("evaluate", folders, html=folders / "no" / "r.html", check=False, **models)

    assert done.returncode == 1 and "name a file in a folder that exists" in done.stderr
