"""Compute a tracked view's stages from nothing, in memory or region by region."""
