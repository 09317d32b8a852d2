"""Learning a tuning from labelled photos, always judged on other people."""
