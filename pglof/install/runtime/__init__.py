"""Give the server PL/Python, pglof's code and the libraries that it imports."""
