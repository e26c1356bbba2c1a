"""Columns of text as bytes, and the numbers that are read from them or printed into them."""
