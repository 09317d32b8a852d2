"""The one way to a user: the writer, queries on immutable snapshots, and jobs."""
