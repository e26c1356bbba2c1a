"""Find a relation's key, coordinates and groups, and read its rows."""
