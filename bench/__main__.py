"""Run the named groups of benchmarks, or the usual ones, and print a table for each."""

import importlib
import sys
import warnings

from bench.harness import started

USUAL = ("scoring", "tracking", "analysis", "checking", "vectors", "values", "tracks")
LONG = ("interfaces", "shapes", "columns", "wire", "large", "cluster")

if __name__ == "__main__":
    names = sys.argv[1:] or USUAL
    if not set(names) <= {*USUAL, *LONG}:
        sys.exit(f"Name any of: {', '.join(USUAL + LONG)}")
    warnings.filterwarnings("ignore", "Duplicate values")
    with started() as bench:
        for name in names:
            print(f"\n| {name} | pglof | Beside | Its time | Ratio |\n|---|---|---|---|---|")
            importlib.import_module(f"bench.{name}").run(bench)
