"""Why a refresh has to be a rebuild."""

from enum import Enum


class Reason(Enum):
    """Each value ends the sentence "The view is rebuilt, because"."""

    UNSEEN = "some changes to its source go unseen"
    NEW_OWNER = "its source has a new owner"
    UPGRADED = "pglof was upgraded"
    ALTERED = "its source was altered, truncated or restored"
    NOT_LOGGED = "a change was too large to log, or its keys could not be logged"
    UNFINISHED = "a build on a cluster was left unfinished"
    NOT_LOCAL = "under its options, each score depends on every row"
    OTHER_POINTS = "its source's coordinates have another length, order, sign or SRID"
    TOO_MANY = "that is quicker than applying so many changes"
    TOO_WIDE = "the changes reach most of its tiles"
    NULL_KEY = "a changed row has NULL in its key"
    MEMORY = "applying the changes would pass the memory limit"
    DAMAGED = "its stored stages are damaged"
    UNREADABLE = "the changed rows cannot be read apart from the others"
    INVALID = "a logged key or a stored address is no longer valid"


class MustRebuildError(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason
