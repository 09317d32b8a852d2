"""The extractor actors, the pool that starts and stops them, and the shards' client."""
