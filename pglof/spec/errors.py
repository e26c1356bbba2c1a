"""The one error that pglof raises for users, and the SQLSTATEs that it carries."""

INVALID_VALUE = "22023"
BAD_DATA = "22000"
CHECK_VIOLATION = "23514"
WRONG_STATE = "55000"
LOCK_UNAVAILABLE = "55P03"
WRONG_TYPE = "42804"
WRONG_OBJECT = "42809"
NO_COLUMN = "42703"
AMBIGUOUS_COLUMN = "42702"
DUPLICATE_OBJECT = "42710"
NO_FUNCTION = "42883"
NO_OBJECT = "42704"
NO_PRIVILEGE = "42501"
NO_ROW = "P0002"
TOO_MANY_ROWS = "P0003"
OUT_OF_MEMORY = "53200"
PAST_LIMIT = "54000"
CONFLICT = "40001"
INTERNAL = "XX000"
DATA_CORRUPTED = "XX001"


class LofError(ValueError):
    """A short message, with a hint that shows the way out."""

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        sqlstate: str = INVALID_VALUE,
        detail: str | None = None,
    ) -> None:
        super().__init__(message, hint, sqlstate, detail)
        self.message = message
        self.hint = hint
        self.sqlstate = sqlstate
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.message}. {self.hint}" if self.hint else self.message


class LofWarning(UserWarning):
    """Some rows got no score, or a grid or group is too small to say much."""


def counted(count: int, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
