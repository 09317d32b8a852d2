"""One user's state, and what each event does to it. No I/O."""
