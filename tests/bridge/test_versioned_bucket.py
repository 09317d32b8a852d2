"""Notifications of a real versioned bucket, through the bridge's translation and into a library."""

import uuid
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from personrec.photos.source import PhotoSource
from personrec.users.applying import Applier
from personrec_services.bridge.notifications import Notifications
from personrec_services.settings import BridgeSettings
from tests.bridge.messages import notification, translated
from tests.library.world import USER, Camera, World, at, event, tag

SETTINGS = BridgeSettings(source_topic="uploads", key_pattern=r"\w+/(?P<user_id>[^/]+)/(?P<photo_id>.+)")


class Bucket:
    """Changes one key, and tells the library what S3 would."""

    def __init__(self, s3, folder):
        self._client, self._minutes = s3.client(), count(10, 10)
        self._where = {"Bucket": "versioned", "Key": f"{uuid.uuid4().hex}/{USER}/a.jpg"}
        name = self._where["Bucket"]
        with suppress(self._client.exceptions.ClientError):  # An earlier test has made it.
            self._client.create_bucket(Bucket=name)
        self._client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
        self._client.put_object(Bucket=name, Key=self._where["Key"] + ".other", Body=b"")
        self.world, self.roots = World(folder), [f"s3://{name}"]
        self.world.applier = Applier(self.world.writer, self._read, self._versions)

    def put(self, cast):
        made = self._client.put_object(**self._where, Body=cast.encode())
        return self._tell("ObjectCreated:Put", versionId=made["VersionId"], eTag=made["ETag"])

    def delete(self):
        marker = self._client.delete_object(**self._where)["VersionId"]
        return self._tell("ObjectRemoved:DeleteMarkerCreated", versionId=marker)

    def remove(self, version_id, name="ObjectRemoved:Delete"):
        self._client.delete_object(**self._where, VersionId=version_id)
        self._tell(name, versionId=version_id)

    def _tell(self, name, **fields):
        sent = notification(self._where["Key"], name, at(next(self._minutes)).isoformat(), **fields)
        sent["Records"][0]["s3"]["bucket"]["name"] = self._where["Bucket"]
        self.outcome = self.world.send(*translated(Notifications(SETTINGS), sent)[0])
        return fields["versionId"]

    def _versions(self, user_id, uri):
        return PhotoSource(self.roots).versions(user_id, uri)

    def _read(self, requests):
        casts = (PhotoSource(self.roots).fetch(USER, each.uri).decode() for each in requests)
        return Camera()([replace(each, uri=cast) for each, cast in zip(requests, casts, strict=True)])


@pytest.fixture
def bucket(s3, tmp_path, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return Bucket(s3, tmp_path)


def test_a_marker_trashes_its_removal_restores_and_only_the_last_version_deletes(bucket):
    world = bucket.world
    first = bucket.put("anna")
    world.send(tag("a.jpg", "Anna", 11))

    marker = bucket.delete()
    assert world.names() == {}
    bucket.remove(marker)
    assert world.names() == {"a.jpg": "Anna"}

    bucket.delete()
    second, third = bucket.put("ben,anna"), bucket.put("anna,cleo")
    assert world.names() == {"a.jpg": "Anna ?"}
    bucket.remove(first, "LifecycleExpiration:Delete")
    assert not bucket.outcome.records
    bucket.remove(third)
    assert world.names() == {"a.jpg": "? Anna"}

    bucket.delete()
    assert world.state().facts
    bucket.remove(second, "LifecycleExpiration:Delete")
    assert not (world.names() or world.state().uploads or world.state().facts)


def test_an_overwrite_leaves_a_photo_in_the_users_own_trash(bucket):
    bucket.put("anna")
    bucket.world.send(event("photo.trashed", 11, photo_id="a.jpg"))
    bucket.remove(bucket.delete())
    bucket.put("ben")
    assert bucket.world.names() == {}


def test_when_the_bucket_will_not_say_nothing_is_deleted_and_the_letter_names_the_right(
    bucket, s3, monkeypatch
):
    if not s3.checks_keys:
        pytest.skip("moto accepts any key.")
    version = bucket.put("anna")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")

    bucket.remove(version)

    failure = bucket.outcome.failures[0]
    assert (failure.reason, failure.retryable) == ("photo_forbidden", True)
    assert "s3:ListBucketVersions" in failure.message
    assert bucket.world.names() == {"a.jpg": "?"}


def test_pruning_an_old_version_does_not_shield_a_photo_from_a_late_erasure(bucket):
    first, _ = bucket.put("anna"), bucket.put("ben")
    bucket.remove(first, "LifecycleExpiration:Delete")
    bucket.world.send(event("user.erased", 25))
    assert not bucket.world.state().uploads


def test_the_last_removal_takes_the_tags_of_a_photo_whose_upload_has_not_come(bucket):
    version = bucket.put("anna")
    bucket.world.send(event("user.erased", 11), tag("a.jpg", "Anna", 12))
    bucket.remove(version)
    assert not bucket.world.state().facts
