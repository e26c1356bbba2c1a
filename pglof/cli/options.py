"""The options that several commands take. Those of a score come from pglof.options.Options."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import Field, fields
from typing import Any, TypeVar

import click

from pglof.spec.options import Options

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
        if not items:
            self.fail("it is empty", param, ctx)
        return [self.item.convert(item, param, ctx) for item in items]


def list_option(
    *names: str, item: click.ParamType[Any] = click.STRING, metavar: str, help: str
) -> Callable[[Command], Command]:
    """An option for a list, which may also be repeated. It is None when left out."""

    def joined(_: click.Context, __: click.Parameter, lists: Sequence[list[Any]]) -> Any:
        return [value for values in lists for value in values] or None

    return click.option(
        *names, type=Listed(item), multiple=True, callback=joined, metavar=metavar, help=help
    )


def _option(declared: Field[Any]) -> Callable[[Command], Command]:
    names = ["--" + declared.name.replace("_", "-"), *(["-k"] if declared.name == "k" else [])]
    kind, help, choices = (declared.metadata[key] for key in ("sql", "help", "choices"))
    if kind == "text[]":
        return list_option(*names, metavar="A,B", help=help)
    if choices:
        return click.option(*names, type=click.Choice(choices, case_sensitive=False), help=help)
    return click.option(*names, type={"integer": int, "float8": float}.get(kind, str), help=help)


def score_options_except(*left_out: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for declared in reversed(fields(Options)):
            if declared.name not in left_out:
                command = _option(declared)(command)
        return command

    return decorate


def score_options(command: Command) -> Command:
    """Give a command a keyword argument for each field of Options, None where it is left out."""
    return score_options_except()(command)
