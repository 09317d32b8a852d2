"""One shard: from a stream of events to commits, records and offsets."""
