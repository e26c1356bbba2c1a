"""Keep a tracked view current: its views, its triggers and its refreshes."""
