"""Everything that runs: actors, sources, sinks and commands."""
