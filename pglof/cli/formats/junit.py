"""A check as JUnit XML, with a test case for each problem, so that every run has the same ones."""

from collections.abc import Sequence
from xml.etree import ElementTree

from pglof.cli.formats.values import as_text
from pglof.cli.text import inert
from pglof.client import Table
from pglof.spec.errors import counted

_LISTED = 1000


def junit(failing: Table, source: str, problems: Sequence[str], passed: bool) -> str:
    """The rows of a check that passed all the same are output, and not failures."""
    lines: dict[str, list[str]] = {problem: [] for problem in problems}
    for row in failing:
        shown = ", ".join(as_text(row[name]) for name in failing.carried if row[name] is not None)
        lines[row["problem"]].append(f"key {row['key']}{shown and f' ({shown})'}: {row['hint']}")
    failures = 0 if passed else sum(map(bool, lines.values()))
    totals = {"tests": str(len(lines)), "failures": str(failures), "errors": "0"}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=f"pglof check {inert(source)}")
    for problem, rows in lines.items():
        case = ElementTree.SubElement(suite, "testcase", classname=inert(source), name=problem)
        if not rows:
            continue
        about = {} if passed else {"type": problem, "message": counted(len(rows), "row")}
        more = [f"and {len(rows) - _LISTED:,} more"] if len(rows) > _LISTED else []
        told = ElementTree.SubElement(case, "system-out" if passed else "failure", about)
        told.text = "\n".join([*map(inert, rows[:_LISTED]), *more])
    ElementTree.indent(root)
    return ElementTree.tostring(root, "us-ascii", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]
