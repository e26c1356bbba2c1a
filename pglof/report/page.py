"""Put a report's contents, its code, BokehJS and the country outlines into one HTML file."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template

from pglof.report.contents import Contents, halve

# With the scripts and the outlines, this keeps a file under 10 MB.
MAX_DATA_BYTES = 7_500_000
_LIBRARY = ("bokeh.min.js", "bokeh-api.min.js")
_SCRIPTS = ("text.js", "rows.js", "plot.js", "histogram.js", "table.js", "detail.js", "main.js")


def render(contents: Contents) -> bytes:
    while len(data := _json(contents)) > MAX_DATA_BYTES:
        halve(contents)
    # Found without importing Bokeh, whose Python half is slow to load and not needed.
    folder = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
    scripts = [
        "\n".join((folder / name).read_text(encoding="utf-8") for name in _LIBRARY),
        "\n".join(['"use strict";', *map(_asset, _SCRIPTS)]),
    ]
    is_map = contents["projection"]["kind"] == "map"
    page = Template(_asset("page.html")).substitute(
        title=html.escape(contents["source"]),
        allowed=" ".join(map(_fingerprint, scripts)),
        style=_asset("report.css"),
        data=data,
        countries=_asset("countries.json") if is_map else '{"rings":[]}',
        library=scripts[0],
        script=scripts[1],
    )
    return page.encode()


def _asset(name: str) -> str:
    return (files("pglof.report") / "assets" / name).read_text(encoding="utf-8")


def _json(contents: Contents) -> str:
    """ASCII with no `<`, so that no user's text can end its script element."""
    return json.dumps(contents, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _fingerprint(script: str) -> str:
    """How the page's content security policy names a script that may run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
