"""Write names and texts as SQL."""

import re

# A surrogate stands for a byte that is not UTF-8.
_AWKWARD = re.compile(r"[\\\x00-\x1f\x7f\udc80-\udcff]")


def quoted(*names: str) -> str:
    """A name, with its schema where one is given, as SQL."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def script_literal(text: str) -> str:
    """A literal on one line, which means the same under any settings and line endings."""
    escaped = _AWKWARD.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)
    return literal(text) if escaped == text else "E" + literal(escaped)
