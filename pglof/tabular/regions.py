"""The columns that say where a row belongs: those that the caller named, or the likely ones."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pglof.engine.checking.claims import Vocabulary
from pglof.engine.checking.evidence import RegionColumns
from pglof.spec.errors import PAST_LIMIT, LofError
from pglof.spec.options import Options
from pglof.spec.wording import spelled
from pglof.tabular.names import plain
from pglof.tabular.reading import Reading
from pglof.tabular.tables import Kind, Table, names_of

MAX_COLUMNS = 8
_MOST_DIMENSIONS = 3

_COUNTRIES = "country nation cc isocountry iso iso2 iso3 pais pays paese"
_OTHERS = """
state stateprovince province territory region canton prefecture oblast admin1 adm1
county district parish admin2 adm2 city town municipality commune
borough suburb ward precinct neighborhood neighbourhood zip zip5 post postal
estado provincia municipio ciudad cidade comuna cep codigopostal departement ville codepostal
regione comune cap land bundesland landkreis kreis stadt ort plz postleitzahl
provincie gemeente plaats
"""
_ENDING = "(code|name|id|abbr|abbrev|iso[23]?|fips|cd)?"
_COUNTRY, _OTHER = (
    re.compile(f"({'|'.join(nouns.split())}){_ENDING}") for nouns in (_COUNTRIES, _OTHERS)
)
# With any other prefix, as in billing_country, a column may be about another place than the row's.
_PREFIXES = ("", "address", "addr", "location", "site", "geo")


def region_columns(
    reading: Reading[Any],
    dimensions: int,
    options: Options,
    names: Sequence[str] | None,
    baseline: Table[Any] | None,
) -> RegionColumns:
    """With no `names`, these are all the candidates. The check finds which of them to use."""
    table, prefixes = reading.table, _prefixes(reading)
    if names is not None:
        _refuse_unusable(table, dimensions, list(dict.fromkeys(names)))
        chosen = list(dict.fromkeys(table.column(name, "regions").name for name in names))
    elif dimensions > _MOST_DIMENSIONS or options.scale or options.components:
        chosen = []
    else:
        used = [*names_of(reading.columns), *(options.partition_by or ())]
        chosen = [
            column.name
            for column in table.columns
            if column.name not in used
            and column.kind not in (Kind.VECTOR, Kind.INTEGER_ARRAY, Kind.OTHER_ARRAY)
            and any(_fits(usual, column.name, prefixes) for usual in (_COUNTRY, _OTHER))
        ]
        for each in filter(None, (table, baseline)):
            chosen = _readable_in(each, chosen)
        chosen = chosen[:MAX_COLUMNS]
    countries = {at for at, name in enumerate(chosen) if _fits(_COUNTRY, name, prefixes)}
    return RegionColumns(chosen, names is not None, [Vocabulary() for _ in chosen], countries)


def _readable_in(table: Table[Any], names: list[str]) -> list[str]:
    """The names that stand for one column of the table, which the caller may read."""
    matches = {name: table.matching(name) for name in names}
    columns = {name: found[0] for name, found in matches.items() if len(found) == 1}
    readable = table.readable(list(columns.values()))
    return [name for name, column in columns.items() if column in readable]


def _prefixes(reading: Reading[Any]) -> set[str]:
    """A prefix may also be the table's name, or that of the coordinates, as in pickup_zip."""
    table = plain(reading.table.name)
    before_latitude = plain(reading.columns[0].name).rpartition("lat")[0]
    return {*_PREFIXES, table, table.removesuffix("s"), before_latitude}


def _fits(usual: re.Pattern[str], name: str, prefixes: set[str]) -> bool:
    return any(usual.fullmatch(plain(name).removeprefix(prefix)) for prefix in prefixes)


def _refuse_unusable(table: Table[Any], dimensions: int, names: list[str]) -> None:
    if len(names) > MAX_COLUMNS:
        message = f"regions has {len(names)} columns, which is past the limit of {MAX_COLUMNS}"
        raise LofError(message, sqlstate=PAST_LIMIT)
    if names and dimensions > _MOST_DIMENSIONS:
        raise LofError(
            f"regions are for places, but {table.label} has {dimensions} coordinates",
            f"To judge each row among those with its value, pass {spelled(partition_by=names)}.",
        )
