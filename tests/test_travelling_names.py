"""With the real models, names stay on the right people through edits, sidecars and other programs."""

import json
import shutil
import subprocess

import pytest
from PIL import Image, ImageOps

from personrec import Libraries, Models
from tests.services.harness import personrec
from tests.skipping import skip_unless_ci


def left_to_right(record):
    return [(person.status, person.person_id) for person in sorted(record.people, key=lambda p: p.box)]


@pytest.fixture
def pair(sample, tmp_path):
    """Grace on the left, Eileen on the right."""
    (tmp_path / "photos").mkdir()
    return shutil.copy(sample / "album" / "1-arriving.jpg", tmp_path / "photos" / "pair.jpg")


def tagged_library(store, photo, models):
    library = Libraries(store, [photo.parent], models).of("u1")
    people = sorted(library.add("pair", photo).people, key=lambda person: person.box)
    for person, name in zip(people, ["Grace", "Eileen"], strict=True):
        library.tag("pair", person.instance_id, name)
    return library


@pytest.mark.parametrize("cues", ["face", "faceless", "all"])
def test_a_mirror_and_a_crop_keep_the_tags_on_the_right_people(pair, tmp_path, face_models, cues):
    library, image = tagged_library(tmp_path / "store", pair, Models(face_models, cues)), Image.open(pair)
    edits = {
        "mirror": ImageOps.mirror(image),
        "crop": image.crop((610, 100, 1200, 800)),
        "undone": image.copy(),
    }
    seen = {}
    for version, edited in edits.items():
        edited.save(pair)
        seen[version] = [
            name
            for status, name in left_to_right(library.add("pair", pair, version=version))
            if status == "tagged"
        ]
    assert seen == {"mirror": ["Eileen", "Grace"], "crop": ["Eileen"], "undone": ["Grace", "Eileen"]}


def test_exported_names_of_a_rotated_photo_reach_exiftool_and_another_library(pair, tmp_path, face_models):
    if not shutil.which("exiftool"):
        skip_unless_ci("ExifTool is not installed.")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(pair).transpose(Image.Transpose.ROTATE_90).save(pair, exif=exif)
    original, models = pair.read_bytes(), Models(face_models, "face")
    tagged_library(tmp_path / "store", pair, models)

    personrec("export", "u1", store=tmp_path / "store", photo_root=pair.parent, sidecars=True)

    assert pair.read_bytes() == original
    [read] = json.loads(subprocess.check_output(["exiftool", "-json", "-RegionName", f"{pair}.xmp"]))
    assert sorted(read["RegionName"]) == ["Eileen", "Grace"]
    for region_tags, expected in (
        (True, [("tagged", "Grace"), ("tagged", "Eileen")]),
        (False, [("unknown", None)] * 2),
    ):
        other = Libraries(
            tmp_path / f"other-{region_tags}", [pair.parent], models, region_tags=region_tags
        ).of("u2")
        assert left_to_right(other.add("pair", pair)) == expected
