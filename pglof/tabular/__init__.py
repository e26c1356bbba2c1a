"""What a table's columns mean, by their names and values. SQL and DataFrames share all of it."""
