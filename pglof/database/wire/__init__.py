"""Move statements, columns and results between SQL and Python."""
