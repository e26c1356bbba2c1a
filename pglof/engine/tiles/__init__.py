"""The stages cut into tiles, so that a change reads and writes only those near it."""
