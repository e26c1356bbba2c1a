"""Spell the SQL calls and arguments in a hint as the command line takes them."""

import re
import shlex

_TEXT = r"'(?:[^']|'')*'"
_ARGUMENT = re.compile(rf"\b(\w+) => ({_TEXT}|ARRAY\[{_TEXT}(?:, ?{_TEXT})*\])")
_CALL = re.compile(r"\blof_(scores|check|track|untrack|refresh|status)\b")


def with_flags(hint: str) -> str:
    """Hints come from code that SQL and the commands share, and are worded for SQL."""
    flags = [
        f"--{name.replace('_', '-')} {shlex.quote(_value(value))}"
        for name, value in _ARGUMENT.findall(hint)
    ]
    commands = [f"pglof {name}" for name in dict.fromkeys(_CALL.findall(hint))]
    spelled = " ".join(flags) or ", ".join(commands)
    return f"{hint}\nOn the command line: {spelled}" if spelled else hint


def _value(sql: str) -> str:
    items: list[str] = [text[1:-1].replace("''", "'") for text in re.findall(_TEXT, sql)]
    if not sql.startswith("ARRAY"):
        return items[0]
    return ",".join(
        '"' + item.replace('"', '""') + '"' if re.search('^ |[,"]', item) else item
        for item in items
    )
