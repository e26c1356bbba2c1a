"""Where the calls run: in PL/Python, in a client over psycopg, or on a Dask cluster."""
