"""Runs over finite sources: files, listings, topic ranges and the store itself."""
