"""Show a failure as ERROR and HINT lines, with no traceback."""

from typing import Any

import click

EXIT_ERROR = 2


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
