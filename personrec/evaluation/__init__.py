"""Measuring accuracy on labelled photos."""
