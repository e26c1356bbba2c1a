"""Give the engine's notices and warnings to a Python caller."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pglof.spec.errors import LofWarning
from pglof.spec.wording import Wording, worded_for


class Messages(list[str]):
    def warn(self, message: str, hint: str | None = None) -> None:
        self.append(message)

    def notice(self, message: str, hint: str | None = None) -> None:
        self.append(f"{message}. {hint}" if hint else message)


@contextmanager
def telling() -> Iterator[Messages]:
    """Word hints for Python, and turn the engine's messages into warnings at the user's line."""
    messages = Messages()
    with worded_for(Wording.PYTHON):
        yield messages
    for message in messages:
        # The frames are this function, contextlib, pglof's public function, and then its caller.
        warnings.warn(message, LofWarning, stacklevel=4)
