"""Where events come from, and where records go."""
