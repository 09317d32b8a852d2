import unicodedata

import pytest

from personrec.errors import SetupError
from personrec.evaluation.labels import Label, read_labels
from personrec.evaluation.sets.labelled import with_roles
from personrec.evaluation.sets.layouts import open_set
from tests.evaluation.made_up import MadeUp

HEADER = "file,person,x1,y1,x2,y2,part,role,taken_at"
ROW = "trip/a.jpg,Zoë,0.25,0,0.5,1,face,tag,2020-01-02T03:04:05Z"


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "trip").mkdir()
    (tmp_path / "trip" / "a.jpg").touch()

    def save(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return tmp_path

    return save


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n{ROW}",
        f"\ufeff{HEADER}\r\n\r\n{ROW}\r\n,,,,,,,,\r\n{HEADER}\r\n{ROW}\r\n",
        unicodedata.normalize("NFD", f"My labels\n{HEADER}\n{ROW}\n".replace(",", "\t")),
        "sep=;\nFile;Person;X1;Y1;X2;Y2;Part;Role;Taken at\n"
        ".\\trip\\a.jpg; Zoë ;0,25;0;50%;1,02;Face;TAG;2020:01:02 04:04:05+01:00\n",
    ],
)
def test_labels_read_the_same_however_they_were_saved(saved, text):
    [label] = read_labels(saved(text))

    assert label == Label("trip/a.jpg", "Zoë", (0.25, 0, 0.5, 1), "face", "tag", label.taken_at)
    assert label.taken_at.timestamp() == 1577934245


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROW.replace("0.25,0,0.5,1", "40,10,90,80"), "Line 3 .* fractions of the photo"),
        (ROW.replace("2020-01-02T", "01/02/2020 "), "Line 3 .* write it as 2024-07-31"),
        (ROW.replace("Zoë", "Lee, Zoë"), "Line 3 .* more cells than the header"),
        (ROW.replace("Zoë", "NULL"), "Line 3 .* a tag with no person"),
        (ROW.replace("tag", ""), "Line 3 .* write one of tag, probe, stranger"),
        (ROW.replace("Zoë", "Ben"), "Line 3 .* an earlier line"),
        (ROW.replace("a.jpg", "b.jpg"), "such as 'trip/b.jpg', are not photos"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(saved, row, cause):
    with pytest.raises(SetupError, match=cause):
        open_set(saved(f"{HEADER}\n{ROW}\n{row}"), None, MadeUp())


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused(saved, encoding):
    with pytest.raises(SetupError, match="save it as UTF-8"):
        read_labels(saved(f"{HEADER}\n{ROW}", encoding))


def test_likely_slips_get_a_note(saved):
    read = open_set(saved(f"{HEADER}\n{ROW}\ntrip/a.jpg,zoë,0.6,0,0.9,1,face,probe,"), None, MadeUp())

    assert [note.rpartition(": ")[2] for note in read.notes] == ["Zoë, zoë.", "zoë."]
    assert read.albums == {"trip/a.jpg": "trip"}


def test_roles_are_made_so_that_each_tagged_person_has_a_probe():
    labels = [
        Label(str(row), person, (0, 0, 1, 1), "face", "probe") for row, person in enumerate("aaaabbccd")
    ]

    assert "".join(label.role[0] for label in with_roles(labels)) == "ttpptpsss"
