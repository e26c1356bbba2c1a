"""Show a failure as ERROR and HINT lines, with no traceback."""

from typing import Any

import click

from pglof.cli.text import inert_lines

EXIT_ERROR = 2


def say(level: str, text: str, hint: str | None = None, detail: str | None = None) -> None:
    for label, line in ((level, text), ("DETAIL", detail), ("HINT", hint)):
        if line:
            click.echo(f"{label}:  {inert_lines(line)}", err=True)


class ReportingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        import psycopg

        from pglof.errors import LofError
        from pglof.install.errors import explain

        try:
            return super().invoke(ctx)
        except LofError as error:
            problem = error
        except psycopg.Error as error:
            problem = explain(error)
        except BrokenPipeError:
            raise  # click ends quietly on these, as `pglof scores | head` needs.
        except OSError as error:
            problem = LofError(str(error))
        click.echo(f"ERROR:  {problem.message}", err=True)
        if problem.detail:
            click.echo(f"DETAIL:  {problem.detail}", err=True)
        if problem.hint:
            click.echo(f"HINT:  {problem.hint}", err=True)
        ctx.exit(EXIT_ERROR)
