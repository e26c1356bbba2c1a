"""Keep text from a database from acting on a terminal."""

import re

# Control characters, line separators, the marks that reorder text, and what XML cannot hold.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def inert(text: str) -> str:
    """The text on one line, with each character that is not for reading spelled out."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def inert_lines(text: str) -> str:
    return "\n".join(map(inert, text.split("\n")))
