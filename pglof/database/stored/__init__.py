"""The catalog of tracked views, and the tables that hold their stages."""
