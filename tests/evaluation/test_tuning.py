"""A trained file on its way to users."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from personrec.arrays import unit
from personrec.errors import SetupError
from personrec.library.library import Library
from personrec.library.policy import Policy
from personrec.models.bundle import Bundle, tuning_id_in
from personrec.models.calibration import committed
from personrec.models.tuning import Projection, Tuning, to_int8
from personrec.store.store import Store
from personrec_services.opening import open_store, remember_models, run_tuning
from personrec_services.settings import TaggingSettings
from tests.evaluation.made_up import noise
from tests.library.world import USER, Camera, World, state_of, tag, upload
from tests.services.harness import event, last_records, names_in, personrec, write_jsonl

SHRINK = Projection(np.zeros(128, np.float32), noise("axis", 1, 128), np.array([-1], np.float32))


def doubting(cue_set, **projections):
    """Its calibration believes in no name, so that it shows wherever it is in force."""
    calibration = replace(committed(), face_name={"bias": -20.0}, occasion_name={"bias": -20.0})
    return Tuning(Bundle(cue_set).cue_versions, calibration, projections)


def test_a_file_comes_back_with_its_id_and_content():
    tuning = doubting("all", face=SHRINK)

    again = Tuning.from_bytes(tuning.to_bytes(), "file")

    assert (again.id, again.calibration) == (tuning.id, tuning.calibration)
    assert np.array_equal(again.projections["face"].axes, SHRINK.axes)
    assert tuning.id != replace(tuning, calibration=committed()).id


def test_other_files_are_refused_by_name():
    whole = doubting("all", face=SHRINK).to_bytes()
    for content in (b"", b"not safetensors", whole[:-9]):
        with pytest.raises(SetupError, match=r"^mine is damaged"):
            Tuning.from_bytes(content, "mine")
    with pytest.raises(SetupError, match="upgrade"):
        Tuning.from_bytes(whole.replace(b'"format": 2', b'"format": 3'), "mine")


def test_a_projection_removes_its_axis_and_leaves_a_missing_cue_missing():
    vectors = to_int8(np.vstack([SHRINK.axes + noise("face", 1, 128), np.zeros((1, 128))]))

    assert abs(unit(SHRINK(vectors))[0] @ SHRINK.axes[0]) < 0.01
    assert not SHRINK._replace(mean=SHRINK.axes[0])(vectors)[1].any()


def test_only_touched_cues_change_version_and_every_tuning_can_be_told_from_them():
    plain, tuning, bare = Bundle("all").cue_versions, doubting("all", face=SHRINK), doubting("all")

    assert [
        name for name, version in Bundle("all", tuning).cue_versions.items() if version != plain[name]
    ] == ["face"]
    assert [tuning_id_in(Bundle("all", each).cue_versions) for each in (tuning, bare, None)] == [
        tuning.id,
        bare.id,
        None,
    ]
    with pytest.raises(SetupError, match="trained on other cues"):
        Bundle("face", tuning)


def test_the_calibration_follows_the_users_cues_whoever_opens_the_store(tmp_path):
    tuning, plain = doubting("all", face=SHRINK), World(tmp_path, Camera(Bundle("all").cue_versions))
    plain.send(upload("a", "anna"), upload("b", "anna"), tag("a", "Anna"))
    tuned = World(tmp_path, Camera(Bundle("all", tuning).cue_versions))
    tuned.store.keep_tuning(tuning)

    tuned.send(upload("c", "anna"))
    plain.settle()
    assert plain.names() == {"a": "Anna", "b": "Anna?", "c": "?"}  # c's face is of another version.

    tuned.upgrade(cue_versions=tuned.camera.cue_versions)
    plain.send(tag("c", "Anna"))
    plain.settle()
    assert plain.names() == {"a": "Anna", "b": "?", "c": "Anna"}

    shutil.rmtree(tmp_path / "tunings")
    with pytest.raises(SetupError, match="is missing; give the trained file"):
        World(tmp_path).send(upload("d", "anna"))
    with pytest.raises(SetupError, match="need the tuning"):
        Library(USER, plain.state(), Policy()).predictor.retrain()


def test_replaying_the_store_brings_a_tuning_to_its_users(tmp_path, sample, face_models):
    tuning, store, out = doubting("face", face=SHRINK), tmp_path / "store", tmp_path / "out.jsonl"
    (tmp_path / "tuned.safetensors").write_bytes(tuning.to_bytes())
    photos = {"known": "known/Eileen/portrait.jpg", "lawn": "album/2-on-the-lawn.jpg"}
    events = [
        event("photo.uploaded", "u", photo_id=key, uri=str(sample / path)) for key, path in photos.items()
    ]
    events.append(
        event("person.tagged", "u", photo_id="known", box=[0.3, 0, 0.7, 0.4], part="head", person_id="Eileen")
    )

    def replay(source, **options):
        personrec("replay", source, store=store, photo_root=sample, models=face_models, out=out, **options)
        face = state_of(Store(str(store)), "u").detections.with_cues("lawn").instances.cues["face"]
        return names_in(last_records(out)["u", "lawn"]), face, Store(str(store)).config().tuning

    names, plain_face, chosen = replay(write_jsonl(tmp_path / "in.jsonl", events), cues="face")
    assert (names, chosen) == (["Eileen"], None)

    names, tuned_face, chosen = replay("store", tuning=tmp_path / "tuned.safetensors")
    assert (names, chosen) == ([], tuning.id)
    assert (
        np.abs(SHRINK(plain_face).astype(int) - tuned_face).max() <= 1 < np.abs(plain_face - tuned_face).max()
    )
    shown = json.loads(personrec("inspect", "u", store=store).stdout)
    assert shown["cue_versions"] == Bundle("face", tuning).cue_versions


def test_a_new_store_keeps_its_tuning_until_an_upgrade_says_otherwise(tmp_path, face_models):
    tuning, file = doubting("face"), tmp_path / "tuned.safetensors"
    file.write_bytes(tuning.to_bytes())
    plain = TaggingSettings(store=str(tmp_path / "store"), models=face_models, cues="face")
    without = plain.model_copy(update={"tuning": "none"})

    open_store(plain.model_copy(update={"tuning": str(file)}))
    file.unlink()
    with pytest.raises(SetupError, match="leave out --tuning"):
        open_store(without)
    open_store(without, may_change_models=True)

    assert (run_tuning(plain).id, run_tuning(without)) == (tuning.id, None)
    remember_models(without, Bundle("face"))
    assert run_tuning(plain) is None


def test_a_file_of_format_1_keeps_its_id_and_projections_and_gets_todays_weights():
    old = {"mean_face": [0.0] * 128, "face": {"bias": 1}, "occasion": {"bias": 1}, "name": {"bias": 1}}
    manifest = json.dumps({"format": 1, "cues": Bundle("face").cue_versions, "calibration": old}).encode()
    tensors = {f"face.{part}": values for part, values in SHRINK._asdict().items()}
    content = safetensors.numpy.save({**tensors, "manifest": np.frombuffer(manifest, np.uint8)})

    tuning = Tuning.from_bytes(content, "file")

    assert (tuning.id, tuning.to_bytes()) == (hashlib.sha256(content).hexdigest()[:16], content)
    assert np.array_equal(tuning.projections["face"].axes, SHRINK.axes)
    assert tuning.calibration.face_name == committed().face_name
