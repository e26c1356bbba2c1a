"""pglof in a client: calls from outside the database, and a Connection over psycopg."""
