"""Kafka clients, the live stream and its transactional sinks."""
