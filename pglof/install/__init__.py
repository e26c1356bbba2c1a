"""Put pglof into a database, check it, and take it out."""
