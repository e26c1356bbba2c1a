"""The problems that a check can find in a row."""

from collections.abc import Iterable

from pglof.spec.errors import LofError

# A row gets the first of these that fits it.
PROBLEMS = (
    "missing",
    "out_of_range",
    "null_island",
    "too_few_points",
    "misplaced",
    "wrong_region",
    "jump",
    "outlier",
    "pile",
)


def problem_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """The problems that a caller named, in any letter case."""
    listed = [given] if isinstance(given, str) else given
    names = tuple(str(name).strip().lower() for name in listed)
    if unknown := sorted(set(names) - set(PROBLEMS)):
        raise LofError(f'unknown problem "{unknown[0]}"', f"Pass any of: {', '.join(PROBLEMS)}.")
    return names
