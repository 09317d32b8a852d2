"""Turns a platform's own topic into our events, keyed by user."""
