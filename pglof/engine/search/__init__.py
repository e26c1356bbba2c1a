"""Exact nearest neighbours among points, by Euclidean distance."""
