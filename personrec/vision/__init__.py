"""Pixels to instances."""
