"""The review page: see what recognition did, and correct it."""
