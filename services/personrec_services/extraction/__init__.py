"""The extractor actors, and the pool that starts and stops them."""
