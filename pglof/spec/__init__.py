"""What users can ask for, declared once for SQL, Python and the command line."""
