"""Follow who is in each photo, as a photo platform would. Needs kafka-python alone."""

import argparse
import json
import math

from kafka import KafkaConsumer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--brokers", default="127.0.0.1:9092")
parser.add_argument("--topic", default="personrec.suggestions")
parser.add_argument("--idle-s", type=float, default=math.inf, help="stop after a silence this long")
arguments = parser.parse_args()

consumer = KafkaConsumer(
    arguments.topic,
    bootstrap_servers=arguments.brokers.split(","),
    isolation_level="read_committed",  # Otherwise a replaced service's aborted records show too.
    auto_offset_reset="earliest",
    consumer_timeout_ms=arguments.idle_s * 1000,
)
# A deleted photo keeps its revision here, so that an older record cannot bring it back.
revisions: dict[bytes, int] = {}

for message in consumer:
    revision = int(dict(message.headers)["revision"])
    if revision <= revisions.get(message.key, 0):
        continue
    revisions[message.key] = revision
    user_id, photo_id = json.loads(message.key)
    if message.value is None:
        print(f"{user_id} {photo_id}: deleted", flush=True)
    elif (event := json.loads(message.value))["type"] == "photo.people":
        people = [person for person in event["data"]["people"] if person["status"] != "ignored"]
        names = sorted(person["person_id"] or "unknown" for person in people)
        print(f"{user_id} {photo_id}: {', '.join(names) or 'nobody'}", flush=True)
consumer.close()
