"""Input events and output records."""
