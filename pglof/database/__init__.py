"""What to read and write in PostgreSQL. It runs in the backend and in a client alike."""
