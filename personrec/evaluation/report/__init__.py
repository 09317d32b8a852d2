"""Results as tables, JSON and one HTML page."""
