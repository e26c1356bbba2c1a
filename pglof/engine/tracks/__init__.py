"""Fixes of moving things: their steps, the usual speeds, and the jumps among them."""
