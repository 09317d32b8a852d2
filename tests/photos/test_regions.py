import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from personrec.photos.decode import decode
from personrec.photos.photo import NamedRegion
from personrec.photos.sidecar import with_names
from personrec.photos.xmp import NAMESPACES
from tests.photos.pictures import encoded, failure_of, scene, stored_as
from tests.skipping import skip_unless_ci

ANNA = NamedRegion("Anna", (0.125, 0.25, 0.375, 0.625))
BEN = NamedRegion('Bén <&> "李"', (0.6, 0.1, 0.9, 0.5))
AREA = '<mwg-rs:Area stArea:x="0.25" stArea:y="0.4375" stArea:w="0.25" stArea:h="0.375"/>'
FACE = f'<rdf:li><rdf:Description mwg-rs:Name="Anna" mwg-rs:Type="Face">{AREA}</rdf:Description></rdf:li>'
PHOTO = encoded(scene())


def packet(body, attributes=""):
    names = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    description = f'<rdf:Description rdf:about="" {attributes}>{body}</rdf:Description>'
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {names}>{description}</rdf:RDF></x:xmpmeta>'.encode()
    )


def mwg(items):
    return f"""<mwg-rs:Regions rdf:parseType="Resource">
      <mwg-rs:AppliedToDimensions stDim:w="96" stDim:h="64" stDim:unit="pixel"/>
      <mwg-rs:RegionList><rdf:Bag>{items}</rdf:Bag></mwg-rs:RegionList></mwg-rs:Regions>"""


def microsoft(name):
    return f"""<MP:RegionInfo><rdf:Description><MPRI:Regions><rdf:Bag>
      <rdf:li MPReg:PersonDisplayName="{name}" MPReg:Rectangle="0.125, 0.25, 0.25, 0.375"/>
      </rdf:Bag></MPRI:Regions></rdf:Description></MP:RegionInfo>"""


def assert_regions(photo, sidecar, *expected):
    found = decode(photo, 600, sidecar).regions
    assert [region.name for region in found] == [region.name for region in expected]
    np.testing.assert_allclose([r.xyxy for r in found], [r.xyxy for r in expected], atol=1e-5)


@pytest.fixture
def exiftool():
    if not shutil.which("exiftool"):
        skip_unless_ci("ExifTool is not installed.")
    return lambda *args: subprocess.run(["exiftool", *args], capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    "body",
    [
        mwg(FACE),
        mwg(
            FACE.replace(
                AREA,
                '<mwg-rs:Area stArea:x="24" stArea:y="28" stArea:w="24" stArea:h="24" stArea:unit="pixel"/>',
            )
        ),
        microsoft("Anna"),
        microsoft("Anna") + mwg(FACE),
        microsoft("An older name") + mwg(FACE),
        mwg(FACE + FACE.replace('"Face"', '"Pet"').replace("Anna", "Rex") + FACE.replace("Anna", "")),
        mwg(FACE + "".join(FACE.replace("0.4375", y).replace("Anna", y) for y in ("nan", "inf", "7", "a"))),
    ],
    ids=["mwg", "pixels", "microsoft", "both", "both differ", "not named faces", "bad numbers"],
)
def test_spellings(body):
    assert_regions(PHOTO, packet(body), ANNA)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF"])
def test_a_sidecars_list_replaces_the_photos(kind):
    photo = encoded(scene(), kind, xmp=packet(mwg(FACE)) + b"\0")
    assert_regions(photo, None, ANNA)
    assert_regions(photo, packet(""), ANNA)
    assert_regions(photo, packet(mwg("")))
    assert_regions(photo, packet(microsoft("Cy")).decode().encode("utf-16"), NamedRegion("Cy", ANNA.xyxy))


def test_broken_xmp_does_no_harm_and_is_not_overwritten(tmp_path):
    (tmp_path / "name").write_text("Anna")
    external = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{(tmp_path / "name").as_uri()}">]>'.encode()
    external += packet(mwg(f'<rdf:li rdf:parseType="Resource"><mwg-rs:Name>&e;</mwg-rs:Name>{AREA}</rdf:li>'))
    for broken in (packet(mwg(FACE))[:-30], b"\xff\0Regions", b"<Regions>" * 5000, b"<Regions/>", external):
        assert_regions(encoded(scene(), xmp=broken), broken)
        assert failure_of(with_names, broken, PHOTO, [ANNA]).reason == "damaged_sidecar"


@pytest.mark.parametrize("name", ["portrait.jpg", "portrait-orientation-6.jpg"])
def test_regions_from_other_programs(shared_photos, name):
    marie = NamedRegion("Marie Curie", (0.311905, 0.208571, 0.425, 0.407142))
    pierre = NamedRegion("Pierre Curie", (0.639286, 0.118571, 0.735715, 0.36))
    assert_regions((shared_photos / "formats/regions" / name).read_bytes(), None, marie, pierre)


def test_exiftool_reads_ours_as_it_reads_the_rotated_samples(shared_photos, exiftool, tmp_path):
    path = shared_photos / "formats/regions/portrait-orientation-6.jpg"
    bare = exiftool("-xmp:all=", "-o", "-", path)
    (tmp_path / "p.xmp").write_bytes(with_names(None, bare, decode(path.read_bytes(), 600).regions))
    theirs, ours = json.loads(exiftool("-json", "-Region*", path, tmp_path / "p.xmp"))
    for key in (
        "Name",
        "Type",
        "AppliedToDimensionsW",
        "AppliedToDimensionsH",
        *(f"Area{k}" for k in "XYWH"),
    ):
        assert ours[f"Region{key}"] == pytest.approx(theirs[f"Region{key}"], abs=1e-5)


def test_written_regions_lie_on_the_stored_pixels_in_every_orientation(exiftool, tmp_path):
    upright = Image.new("RGB", (96, 64))
    upright.paste("white", (12, 16, 36, 40))
    for orientation in range(1, 9):
        photo = stored_as(orientation, upright)
        (tmp_path / f"{orientation}.jpg").write_bytes(photo)
        (tmp_path / f"{orientation}.xmp").write_bytes(with_names(None, photo, [ANNA, BEN]))
    sidecars = sorted(tmp_path.glob("*.xmp"))
    for path, tags in zip(
        sidecars, json.loads(exiftool("-json", "-struct", "-validate", "-all", *sidecars)), strict=True
    ):
        assert tags["Validate"] == "OK"
        size, (anna, ben) = tags["RegionInfo"]["AppliedToDimensions"], tags["RegionInfo"]["RegionList"]
        assert (anna["Name"], ben["Name"]) == (ANNA.name, BEN.name)
        with Image.open(path.with_suffix(".jpg")) as stored:
            assert (size["W"], size["H"]) == stored.size
            x1, y1, x2, y2 = np.divide(stored.point(lambda v: v > 128).getbbox(), stored.size * 2)
        expected = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]
        assert [float(anna["Area"][key]) for key in "XYWH"] == pytest.approx(expected, abs=1e-5)

    exiftool("-overwrite_original", "-tagsFromFile", "%d%f.xmp", "-RegionInfo", *tmp_path.glob("*.jpg"))
    for path in tmp_path.glob("*.jpg"):
        assert_regions(path.read_bytes(), None, ANNA, BEN)


def test_all_else_in_a_sidecar_is_kept():
    kept = ["<!-- a remark -->", '<my:Edit my:note="one&#10;two">é</my:Edit>', FACE]
    existing = packet(kept[0] + kept[1] + mwg(FACE), 'xmlns:my="urn:mine"')
    written = with_names(existing, PHOTO, [ANNA, BEN])
    assert all(part in written.decode() for part in kept)
    assert written.count(b"Anna") == 1
    assert_regions(PHOTO, written, ANNA, BEN)
    assert with_names(existing, PHOTO, []) == existing


@pytest.mark.parametrize(
    "existing", [None, b"", packet(""), packet("<mwg-rs:Regions/>"), packet(mwg(FACE))], ids=range(5)
)
def test_writing_twice_changes_nothing(existing):
    once = with_names(existing, PHOTO, [ANNA, BEN])
    assert_regions(PHOTO, once, ANNA, BEN)
    assert with_names(once, PHOTO, [ANNA, BEN]) == once


def test_a_corrected_name_wins_and_a_withdrawn_one_goes():
    corrected = NamedRegion("Cy", ANNA.xyxy)
    written = with_names(packet(mwg(FACE)), PHOTO, [corrected, BEN])
    assert_regions(PHOTO, written, corrected, BEN)
    assert_regions(PHOTO, with_names(written, PHOTO, []), ANNA)


def test_a_new_sidecar_does_not_hide_the_photos_own_names():
    photo = encoded(scene(), xmp=packet(mwg(FACE)))
    assert_regions(photo, with_names(None, photo, [BEN]), ANNA, BEN)


def test_a_name_that_xml_cannot_hold():
    written = with_names(None, PHOTO, [NamedRegion("An\0na", ANNA.xyxy)])
    assert_regions(PHOTO, written, NamedRegion("An\ufffdna", ANNA.xyxy))
