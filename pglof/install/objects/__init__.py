"""The functions, views and types that an install makes, and their grants."""
