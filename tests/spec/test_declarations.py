"""What is declared once agrees with the few places that must still name it."""

import re
from dataclasses import fields

import numpy as np
import pytest

from pglof.cli import main
from pglof.engine.checking.basic_rules import basic_rules
from pglof.engine.checking.rules import RULES
from pglof.engine.methods import METHODS
from pglof.engine.metrics import METRICS
from pglof.spec.calls import CALLS, Assert, Scores, Track
from pglof.spec.options import Options
from pglof.spec.problems import PROBLEMS

KINDS = {option.name: option.metadata["kind"] for option in fields(Options)}


def test_every_choice_has_an_implementation():
    assert set(KINDS["metric"].choices) == set(METRICS)
    assert set(KINDS["method"].choices) == set(METHODS)
    basic = basic_rules(METRICS["euclidean"], np.empty((0, 2)), np.empty(0, np.int8), None)
    assert set(PROBLEMS) == {*basic, *RULES, "jump"}


@pytest.mark.parametrize("call", CALLS.values())
def test_every_call_has_a_command(call):
    assert (call.command or call.function) in main.commands


def test_the_installed_functions_are_the_declared_ones(db):
    installed = db.execute(
        "SELECT proname::text, proargnames[:pronargs], proargtypes::oid[]::regtype[]::text[] "
        r"FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND proname LIKE 'lof\_%'"
    ).fetchall()
    assert {name for name, *_ in installed} == {f"lof_{name}" for name in CALLS}
    for name, call in CALLS.items():
        arguments = call.arguments()
        types = [each.kind.sql_type.replace("float8", "double precision") for each in arguments]
        assert (f"lof_{name}", [each.name for each in arguments], types) in installed


def test_dbt_knows_which_arguments_are_lists_of_names(pytestconfig):
    macros = (pytestconfig.rootpath / "dbt" / "macros" / "calls.sql").read_text()
    listed = re.search(r"is_one_name = name in \((.*?)\)", macros)[1]
    arguments = [each for call in (Scores, Assert, Track) for each in call.arguments()]
    expected = {each.name for each in arguments if each.kind.sql_type == "text[]"}
    assert set(re.findall(r"\w+", listed)) == expected
