"""Score rows in memory, and score new points against rows that are scored."""
