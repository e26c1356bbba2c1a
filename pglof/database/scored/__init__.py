"""A source together with its scores, computed on the spot or read from a tracked view."""
