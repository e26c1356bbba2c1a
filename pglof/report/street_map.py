"""The address of a street map's tiles, which is the only one that a report may ever request."""

from __future__ import annotations

import re
from typing import NamedTuple

from pglof.spec.errors import LofError

_ADDRESS = re.compile(r"(?P<origin>https?://(?P<host>[a-z0-9.-]+)(:\d+)?)/\S*", re.IGNORECASE)


class StreetMap(NamedTuple):
    address: str
    origin: str
    credit: str


def street_map(address: str | None, credit: str | None) -> StreetMap | None:
    if address is None:
        return None
    # A provider may offer several hosts as {s}, and sharper tiles as {r}.
    plain = re.sub(r"\{[xyzsr]\}", lambda found: found[0].lower(), address, flags=re.IGNORECASE)
    plain = plain.replace("{s}", "a").replace("{r}", "")
    found = _ADDRESS.fullmatch(plain)
    if not found or set(re.findall(r"\{(.*?)\}", plain)) != {"x", "y", "z"}:
        raise LofError(
            f'"{address}" is not an address of tiles',
            "Write it as https://tiles.example.org/{z}/{x}/{y}.png.",
        )
    return StreetMap(plain, found["origin"], credit or found["host"])
