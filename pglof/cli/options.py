"""Make a command's arguments and options from the declaration of its call."""

import csv
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import click

from pglof.cli.sources import with_source
from pglof.spec.calls import Argument, Call
from pglof.spec.options import Kind
from pglof.spec.wording import flag

Command = TypeVar("Command", bound=Callable[..., Any])


class Listed(click.ParamType[list[Any]]):
    """Values with commas between. As in CSV, double quotes keep a comma or a space in one."""

    name = "list"

    def __init__(self, item: click.ParamType[Any]) -> None:
        self.item = item

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            items = next(csv.reader([value], skipinitialspace=True, strict=True))
        except csv.Error:
            self.fail(f"""cannot read {value!r}: write a,b or '"a, with a comma",b'""", param, ctx)
        return [self.item.convert(item, param, ctx) for item in items]


def call_options(call: type[Call], *left_out: str) -> Callable[[Command], Command]:
    """Give a command the call's arguments, but for those named."""

    def decorate(command: Command) -> Command:
        command = cast(Command, with_source(command))
        for argument in reversed(call.arguments()):
            if argument.name not in left_out:
                positional = click.argument(argument.name, required=argument.is_required)
                command = (positional if argument.is_positional else _option(argument))(command)
        return command

    return decorate


def option_of(call: type[Call], name: str) -> Callable[[Command], Command]:
    """One of a call's arguments as an option, even if the call requires it."""
    return _option(next(argument for argument in call.arguments() if argument.name == name))


def _option(argument: Argument) -> Callable[[Command], Command]:
    kind, names = argument.kind, [flag(argument.name)]
    if len(argument.name) == 1:
        names.append(f"-{argument.name}")
    if kind.sql_type == "boolean":
        return click.option(*names, is_flag=True, help=kind.help)
    if not kind.sql_type.endswith("[]"):
        default = None if argument.is_positional else argument.default
        metavar = "SOURCE" if kind.sql_type == "regclass" else None
        metavar = "SQL" if argument.name == "query" else metavar
        return click.option(
            *names, type=_item_type(kind), default=default, metavar=metavar, help=kind.help
        )
    return click.option(
        *names,
        type=Listed(_item_type(kind)),
        multiple=True,
        callback=_joined,
        metavar="A,B" if kind.sql_type == "text[]" else "N,N",
        help=f"{kind.help} Any of: {', '.join(kind.choices)}." if kind.choices else kind.help,
    )


def _item_type(kind: Kind) -> click.ParamType[Any]:
    """The type of the argument, or of each of its items if it is a list."""
    if kind.choices:
        return click.Choice(kind.choices, case_sensitive=False)
    if kind.least is not None:
        return click.IntRange(kind.least)
    numbers: dict[str, click.ParamType[Any]] = {"integer": click.INT, "float8": click.FLOAT}
    return numbers.get(kind.sql_type.removesuffix("[]"), click.STRING)


def _joined(_: click.Context, __: click.Parameter, lists: Sequence[list[Any]]) -> list[Any] | None:
    """An option for a list may be repeated. It is None when it is left out."""
    return [value for values in lists for value in values] if lists else None


with_option = click.option(
    "--with",
    "with_columns",
    type=Listed(click.STRING),
    multiple=True,
    callback=_joined,
    metavar="A,B",
    help="Add these columns of the source (a terminal or a report: its name; empty: none).",
)
