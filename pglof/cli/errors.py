"""Show a failure as ERROR and HINT lines, and exit with 2. Status 1 is for a failed check."""

import logging
import os
import signal
import sys
import traceback
from typing import Any

import click

from pglof.cli.text import inert_lines
from pglof.spec.errors import LofError
from pglof.spec.wording import Wording, worded_for

EXIT_ERROR = 2


def say(level: str, text: str, hint: str | None = None, detail: str | None = None) -> None:
    for label, line in ((level, text), ("DETAIL", detail), ("HINT", hint)):
        if line:
            click.echo(f"{label}:  {inert_lines(line)}", err=True)


def explained(error: BaseException) -> LofError:
    """Any failure in a form to print. One that nobody foresaw keeps its traceback."""
    import psycopg

    from pglof.install.errors import explain

    if isinstance(error, LofError):
        return error
    if isinstance(error, psycopg.Error):
        return explain(error)
    if isinstance(error, KeyboardInterrupt):
        return LofError("interrupted")
    if isinstance(error, OSError):
        return LofError(str(error))
    trace = "".join(traceback.format_exception(error)).rstrip()
    return LofError(f"unexpected {type(error).__name__}: {error}", detail=trace)


class ReportingGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of use, not of the alphabet."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # psycopg cancels the server's query on KeyboardInterrupt, so SIGTERM raises that too.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        # An interrupt can leave psycopg a rollback that fails, which closing makes up for.
        logging.getLogger("psycopg").setLevel(logging.ERROR)
        try:
            with worded_for(Wording.COMMAND):
                return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit):
            raise
        except BrokenPipeError:
            # `pglof scores | head` ends quietly, with nothing left for Python to flush.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (Exception, KeyboardInterrupt) as error:
            problem = explained(error)
            say("ERROR", problem.message, problem.hint, problem.detail)
        finally:
            signal.signal(signal.SIGTERM, before)
        ctx.exit(EXIT_ERROR)
