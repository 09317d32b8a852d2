import json

import pytest

from personrec.photos.redact import redact

CASES = [
    ("https://h/a.jpg?X-Amz-Signature=s&b=2", "https://h/a.jpg"),
    ("https://h/a.jpg#token", "https://h/a.jpg"),
    ("https://me:p@ss@h:8443/a@2x.jpg", "https://h:8443/a@2x.jpg"),
    ("https://token@[::1]:8443/a@2x.jpg?to=a@b", "https://[::1]:8443/a@2x.jpg"),
    ("s3://KEY:se/cr+et@bucket/a.jpg", "s3://bucket/a.jpg"),
    ("s3://a:b@one,s3://c:d@two", "s3://one,s3://two"),
    ("https://h/it's.jpg?name=UTF-8''é&s=1", "https://h/it's.jpg"),
    ("https://h/my photo.jpg?sv=1&sig=s", "https://h/my photo.jpg?sv=1"),
    ('https://h/a?name="a b"&Signature=s', 'https://h/a"a b"'),
    ("GET 'https://h/a?s=1', then (https://h/b?s=2).", "GET 'https://h/a', then (https://h/b)."),
    ("Who? me@h #1 x&y=z /photos/a?.jpg", "Who? me@h #1 x&y=z /photos/a?.jpg"),
]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_plain_text(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(("text", "expected"), CASES)
@pytest.mark.parametrize(("plain", "escape"), [("/", "/"), ("/", r"\/"), ("/", r"\u002F"), ("&", r"\u0026")])
def test_json_and_json_within_json(text, expected, plain, escape):
    message = json.dumps({"uri": text, "id": "e@1"}, separators=",:").replace(plain, escape)
    assert json.loads(redact(message)) == {"uri": expected, "id": "e@1"}
    assert json.loads(json.loads(redact(json.dumps(message)))) == {"uri": expected, "id": "e@1"}
