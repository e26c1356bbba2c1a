"""Put a report's contents, its code, BokehJS and the country outlines into one HTML file."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import zlib
from collections.abc import Callable
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template

from pglof.report.contents import Contents
from pglof.report.street_map import StreetMap
from pglof.spec.errors import LofError

# With the scripts and the outlines, the first keeps a file under 10 MB. The second, which is
# before compression, keeps it quick to open.
MAX_DATA_BYTES, _MAX_JSON_BYTES = 7_900_000, 40_000_000
_LIBRARY = ("bokeh.min.js", "bokeh-api.min.js")
# They run as one module, in this order.
_SCRIPTS = (
    *("text", "data", "marks", "state", "filter", "colors", "positions", "viewport", "countries"),
    *("streets", "graticule", "layers", "chosen", "pointing", "picture", "header", "controls"),
    *("slider", "histogram", "fields", "sorting", "table", "detail", "explanation", "csv", "sql"),
    *("actions", "main"),
)


def fitted(gather: Callable[[float], Contents]) -> str:
    """The contents, packed, at a share of their rows that keeps within the limits."""
    share = 1.0
    while share > 1e-9:
        text = json.dumps(gather(share), separators=(",", ":"), allow_nan=False).encode()
        excess = len(text) / _MAX_JSON_BYTES
        if excess <= 1:
            packed = base64.b64encode(zlib.compress(text, 2)).decode()
            if (excess := len(packed) / MAX_DATA_BYTES) <= 1:
                return packed
        share *= 0.8 / excess
    raise LofError("even with no rows, the report would pass 10 MB", "Make a view of the query.")


def render(title: str, data: str, is_map: bool, streets: StreetMap | None) -> bytes:
    # Found without importing Bokeh, whose Python half is slow to load and not needed.
    folder = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
    scripts = [
        "\n".join((folder / name).read_text(encoding="utf-8") for name in _LIBRARY),
        "\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    ]
    page = Template(_asset("page.html")).substitute(
        title=html.escape(title),
        allowed=" ".join(map(_fingerprint, scripts)),
        images=streets.origin if streets else "",
        tiles=html.escape(streets.address if streets else ""),
        credit=html.escape(streets.credit if streets else ""),
        style=_asset("report.css"),
        data=data,
        countries=_asset("countries.json") if is_map else "null",
        library=scripts[0],
        script=scripts[1],
    )
    return page.encode()


def _asset(name: str) -> str:
    return (files("pglof.report") / "assets" / name).read_text(encoding="utf-8")


def _fingerprint(script: str) -> str:
    """How the page's content security policy names a script that may run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
