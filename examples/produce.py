"""Tell the service of some uploads, as a photo platform would. Needs kafka-python alone."""

import argparse
import json
import uuid
from datetime import UTC, datetime
from pathlib import Path

from kafka import KafkaProducer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("user_id")
parser.add_argument("photos", nargs="+", type=Path, help="files under the service's --photo-root")
parser.add_argument("--name", help="tag the person who fills the first photo")
parser.add_argument("--brokers", default="127.0.0.1:9092")
parser.add_argument("--topic", default="personrec.events")
arguments = parser.parse_args()
producer = KafkaProducer(bootstrap_servers=arguments.brokers.split(","), acks="all")


def send(event_type: str, **data: object) -> None:
    event = {
        "specversion": "1.0",
        "id": str(uuid.uuid4()),
        "source": "example",
        "type": event_type,
        "time": datetime.now(UTC).isoformat(),
        "data": {"user_id": arguments.user_id, **data},
    }
    # The key keeps one user's events in order. Only the result shows that the broker has the event.
    producer.send(arguments.topic, json.dumps(event).encode(), key=arguments.user_id.encode()).get(60)


for path in arguments.photos:
    send("photo.uploaded", photo_id=path.name, uri=path.resolve().as_uri())
if arguments.name:
    first = arguments.photos[0].name
    send("person.tagged", photo_id=first, box=[0, 0, 1, 1], part="body", person_id=arguments.name)
producer.close()
