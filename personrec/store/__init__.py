"""Parquet commits, compaction and erasure."""
