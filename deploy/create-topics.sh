#!/bin/sh
# Makes personrec's topics with Kafka's own tool. Arguments go to it: --bootstrap-server, --command-config.
set -eu

create() {
    kafka-topics.sh --create --if-not-exists --replication-factor "${REPLICAS:-3}" "$@"
}

create "$@" --topic personrec.events --partitions "${PARTITIONS:-24}"
create "$@" --topic personrec.suggestions --partitions "${PARTITIONS:-24}" --config cleanup.policy=compact \
    --config max.compaction.lag.ms=86400000
create "$@" --topic personrec.receipts --partitions 1
create "$@" --topic personrec.dead-letters --partitions 1
