"""Bytes to upright pixels."""
