"""A folder of photos as one user's library: the quick start."""
