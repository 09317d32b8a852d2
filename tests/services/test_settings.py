"""Settings, and ordinary mistakes, through the command."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from personrec.errors import SetupError
from personrec.store.store import Store, StoreConfig
from personrec_services.cli import app
from personrec_services.options import load, setting_names
from personrec_services.settings import ServeSettings
from tests.services.harness import Topics, flags, personrec


def test_an_option_outranks_a_variable_which_outranks_the_file(tmp_path, monkeypatch):
    lines = [
        "\ufeffstore = 'filed'",
        "shards = 1",
        "group = 2026",
        "photo-root = '/one, two'",
        "sasl_password = 'hunter2'",
        "rate = 1",
    ]
    (config := tmp_path / "settings.toml").write_bytes("\r\n".join(lines).encode())
    monkeypatch.setenv("PERSONREC_SHARDS", "2")
    monkeypatch.setenv("PERSONREC_STORE", "s3://varied")

    settings = load(ServeSettings, {"store": "s3://given"}, config)

    assert (settings.store, settings.shards, settings.group) == ("s3://given", 2, "2026")
    assert settings.photo_root == ("/one, two",)
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"stor = 'x'", "did you mean store"),
        (b"store = C:\\photos", "not TOML"),
        ("store = 'x'".encode("utf-16"), "UTF-8"),
        (b"store = 'x'\nshards = 0", "--shards"),
        (b"", "Set --store"),
    ],
)
def test_a_wrong_settings_file_is_refused_with_the_cause(tmp_path, content, cause):
    (config := tmp_path / "settings.toml").write_bytes(content)
    with pytest.raises(SetupError, match=cause):
        load(ServeSettings, {}, config)


def test_the_docs_list_every_setting():
    docs = Path(__file__).parents[2] / "docs"
    text = "".join(page.read_text() for page in docs.glob("*.md")).replace("-", "_")
    assert not setting_names() - set(re.findall(r"`_*(\w+)", text))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --store {tmp}/new", "Set --consent"),
        ("tag {tmp}/nowhere", "no folder"),
        ("tag {tmp} --store {tmp}/new --cues face --models {models}", "no photos"),
        ("replay {tmp}/nowhere --store {tmp}/new", "no file or folder"),
        ("replay {tmp}/empty --store {tmp}/new --photo-root {tmp}/nowhere", "does not exist"),
        ("replay {tmp}/empty --store {tmp}/empty/new", "cannot be written"),
        ("replay {tmp}/empty --store {tmp}/strict --consent assumed", "requires consent"),
        ("replay {tmp}/empty --store {tmp}/new --out {tmp}/empty", "both the source and an output"),
        ("replay {tmp}/empty --store {tmp}/new --since 2026-01-01", "kafka:TOPIC"),
        ("replay {tmp}/empty --store {tmp}/strict --cues face", "has the cues 'all', not 'face'"),
        ("replay {tmp}/empty --store {tmp}/strict --tuning none", "has the tuning 'abc', not 'none'"),
        ("replay {tmp}/empty --store {tmp}/new --listed-at 2026-01-01", "say whose"),
        ("replay {tmp}/empty --store {tmp}/new --listed-at 2126-01-01 --user u", "in the future"),
        ("inspect --store {tmp}", "no store"),
        ("inspect nobody --store {tmp}/strict", "no user 'nobody'"),
        ("export nobody --store {tmp}/strict --out {tmp}/export", "no user"),
    ],
)
def test_an_ordinary_mistake_gets_a_sentence(tmp_path, face_models, arguments, cause):
    (tmp_path / "empty").touch()
    tuning = "abc" if "--tuning" in arguments else None
    Store(str(tmp_path / "strict")).remember(StoreConfig(consent="required", cues="all", tuning=tuning))
    result = CliRunner().invoke(
        app, [word.format(tmp=tmp_path, models=face_models) for word in arguments.split()]
    )
    assert isinstance(result.exception, SetupError)
    assert cause in str(result.exception)


def test_serve_names_a_missing_topic_in_one_line(tmp_path, broker):
    with Topics(broker) as topics:
        options = flags(**{**topics.options, "receipts_topic": "absent"})
        done = personrec("serve", *options, store=tmp_path, consent="required", check=False)
    assert done.returncode == 1
    assert re.fullmatch(r"personrec: .*absent.*\n", done.stderr)


def test_serve_refuses_cues_left_over_from_before_an_upgrade(tmp_path, broker):
    Store(str(tmp_path)).remember(StoreConfig(consent="assumed", cues="all"))
    with Topics(broker) as topics:
        options = flags(**topics.options, group=topics.group, store=tmp_path, cues="face")
        assert "leave out --cues" in str(CliRunner().invoke(app, ["serve", *options]).exception)
