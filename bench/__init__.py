"""Benchmarks. `python -m bench` times pglof beside its peers; see docs/performance.md."""
