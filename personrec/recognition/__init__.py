"""Instances and feedback to names."""
