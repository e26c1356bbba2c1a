"""The server gets wheels that it can run, chosen by the real pip from the real index."""

import os
import sys
from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest
from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from pglof.install.runtime import agent, host, wheels
from tests.support.tables import load

HERE = host.Host(**agent.describe())
LIBRARIES = {"llvmlite", "numba", "numpy", "scipy"}


@pytest.fixture
def downloaded(monkeypatch, tmp_path):
    """Each library's version and platform tags, from a download into an empty cache."""
    monkeypatch.setattr(wheels.platformdirs, "user_cache_path", lambda _: tmp_path)

    def download(server):
        parsed = [parse_wheel_filename(wheel.name) for wheel in wheels.download(server)]
        return {name: (str(v), {tag.platform for tag in found}) for name, v, _, found in parsed}

    return download


def test_the_server_reports_the_libc_that_it_runs_on(empty_db):
    empty_db.execute("CREATE EXTENSION plpython3u")
    with empty_db.transaction():
        assert host.describe(empty_db).libc == os.confstr("CS_GNU_LIBC_VERSION")


def test_the_tags_are_those_that_pip_would_accept_on_the_host_itself():
    own = [tag for tag in tags.platform_tags() if tag.startswith("manylinux")]
    assert [tag for tag in wheels._platforms(HERE) if tag in own] == own


@pytest.mark.parametrize(
    ("system", "first", "absent"),
    [
        ({"libc": "glibc 2.17"}, ["manylinux_2_17", "manylinux2014"], "musllinux"),
        ({"libc": "glibc 2.12"}, ["manylinux_2_12", "manylinux2010"], "manylinux2014"),
        ({"libc": "musl 1.2"}, ["musllinux_1_2", "musllinux_1_1"], "manylinux"),
        ({"libc": "", "macos": "10.15.7"}, ["macosx_10_15"], "linux"),
        ({"libc": "", "macos": "14.5"}, ["macosx_14_0"], "linux"),
    ],
)
def test_no_tag_is_newer_than_the_server(system, first, absent):
    found = wheels._platforms(replace(HERE, machine="x86_64", **system))
    assert found[:2] == [f"{tag}_x86_64" for tag in first]
    assert not any(absent in tag for tag in found)


def test_the_cap_on_numba_holds_for_every_server():
    for server in (HERE, replace(HERE, python="3.10", abi="cp310")):
        for choice in wheels._choices(server):
            numba = [r.specifier for r in map(Requirement, choice) if r.name == "numba"]
            assert any(each.operator == "<" for specifier in numba for each in specifier)


def test_a_musl_server_is_told_to_do_without_python_and_then_works(
    pglof, empty_dsn, empty_db, monkeypatch, kernels
):
    describe = host.describe
    monkeypatch.setattr(host, "describe", lambda db: replace(describe(db), libc="musl 1.2"))
    refusal = " ".join(pglof("install", "--dsn", empty_dsn, code=2).stderr.split())
    assert "with musl 1.2: No matching distribution found for numba" in refusal
    assert "pglof install --no-python" in refusal

    pglof("install", "--no-python", "--dsn", empty_dsn)
    points = np.random.default_rng(0).random((50, 2))
    load(empty_db, "sites", points)
    scores = pglof("scores", "sites", "--format", "csv", "--dsn", empty_dsn).stdout
    assert len(scores.splitlines()) == len(points) + 1


@pytest.mark.system
def test_a_server_like_the_client_gets_its_versions(downloaded):
    versions = {name: version for name, (version, _) in downloaded(HERE).items()}
    assert versions.keys() == LIBRARIES
    assert all(versions[name] == metadata.version(name) for name in LIBRARIES - {"llvmlite"})


@pytest.mark.system
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="NumPy has no such wheels from 3.14")
def test_an_old_glibc_gets_the_versions_that_it_can_run(downloaded):
    found = downloaded(replace(HERE, libc="glibc 2.17"))
    assert found.keys() == LIBRARIES
    for _, platforms in found.values():
        assert platforms & {"any", f"manylinux2014_{HERE.machine}"}
