"""The columns that say where a row belongs: which they are, and reading their values."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from pglof.database.source.conversions import as_text
from pglof.database.source.relations import Column
from pglof.database.source.source import Source
from pglof.database.wire.fields import Field
from pglof.engine.checking.claims import Vocabulary
from pglof.engine.checking.evidence import RegionColumns
from pglof.spec.errors import PAST_LIMIT, LofError
from pglof.spec.wording import spelled

MAX_COLUMNS = 8
_MOST_DIMENSIONS = 3
# Only this many letters of a region's value count.
_LETTERS = 100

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

_READABLE = """
SELECT name FROM unnest($2::text[]) AS name
WHERE has_column_privilege($1::bigint::oid, name, 'SELECT')
"""


class Regions:
    """The same region columns in the checked source, and in its baseline if it has one."""

    def __init__(self, sources: Sequence[Source], names: Sequence[str] | None) -> None:
        """With no `names`, these are all the candidates. The check finds which of them to use."""
        chosen = _likely_names(sources) if names is None else list(dict.fromkeys(names))
        if chosen:
            _refuse_unusable(sources[0], chosen)
        self._columns = {
            source: [source.relation.column(name, "regions") for name in chosen]
            for source in sources
        }
        real_names = [column.name for column in self._columns[sources[0]]]
        vocabularies = [Vocabulary() for _ in chosen]
        prefixes = _prefixes(sources[0])
        countries = {at for at, name in enumerate(real_names) if _fits(_COUNTRY, name, prefixes)}
        self.columns = RegionColumns(real_names, names is not None, vocabularies, countries)

    def fields(self, source: Source) -> list[Field]:
        """What to read of a source, to get the rows' claims."""
        pairs = zip(self._columns[source], self.columns.vocabularies, strict=True)
        return [Field(_value(column), "O", coder=words.claims) for column, words in pairs]


def _value(column: Column) -> str:
    """Counting a text's letters is slow, so only a text of many bytes is cut."""
    text = f"({as_text(column)})"
    return (
        f"CASE WHEN octet_length({text}) > {_LETTERS} THEN left({text}, {_LETTERS}) "
        f"ELSE coalesce({text}, '') END"
    )


def _likely_names(sources: Sequence[Source]) -> list[str]:
    """The columns with a region's usual name that each source has, and the caller may read."""
    first = sources[0]
    if first.coordinates.dimensions > _MOST_DIMENSIONS or first.settings.fits_space:
        return []
    used, prefixes = (*first.coordinates.columns, *first.partition), _prefixes(first)
    names = [
        column.name
        for column in first.relation.columns
        if column not in used
        and not column.is_array
        and any(_fits(usual, column.name, prefixes) for usual in (_COUNTRY, _OTHER))
    ]
    for source in sources:
        matches = {name: source.relation.matching(name) for name in names}
        theirs = {name: found[0].name for name, found in matches.items() if len(found) == 1}
        if not theirs:
            return []
        rows = source.db.rows(_READABLE, source.relation.oid, list(theirs.values()))
        readable = {row["name"] for row in rows}
        names = [name for name, their_name in theirs.items() if their_name in readable]
    return names[:MAX_COLUMNS]


def _prefixes(source: Source) -> set[str]:
    """A prefix may also be the table's name, or that of the coordinates, as in pickup_zip."""
    table = _plain(source.relation.name)
    before_latitude = _plain(source.coordinates.columns[0].name).rpartition("lat")[0]
    return {*_PREFIXES, table, table.removesuffix("s"), before_latitude}


def _fits(usual: re.Pattern[str], name: str, prefixes: set[str]) -> bool:
    return any(usual.fullmatch(_plain(name).removeprefix(prefix)) for prefix in prefixes)


def _plain(name: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower())


def _refuse_unusable(source: Source, names: list[str]) -> None:
    if len(names) > MAX_COLUMNS:
        message = f"regions has {len(names)} columns, which is past the limit of {MAX_COLUMNS}"
        raise LofError(message, sqlstate=PAST_LIMIT)
    if source.coordinates.dimensions > _MOST_DIMENSIONS:
        raise LofError(
            f"regions are for places, but {source.label} has {source.coordinates.dimensions} "
            "coordinates",
            f"To judge each row among those with its value, pass {spelled(partition_by=names)}.",
        )
