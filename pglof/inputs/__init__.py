"""Turn what a Python caller passes, an array or a DataFrame, into rows to score."""
