"""The most that one photo may ask of a worker."""

MAX_FILE_BYTES = 100 << 20
MAX_PIXELS = 250_000_000
MAX_SIDE_PX = 65_535
MAX_DECODE_BYTES = 2 << 30
"""Estimated from the header. It binds before `MAX_PIXELS` in formats whose decoders keep several copies."""
MAX_XMP_BYTES = 4 << 20
MAX_REGIONS = 500
FETCH_TIMEOUT_S = 30.0
