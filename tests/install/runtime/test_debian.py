"""Debian's own PostgreSQL 15, whose account cannot read the client's virtualenv."""

import os
import pwd
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.smoke import OUTLIER, top_outlier

pytestmark = pytest.mark.system

BIN = Path("/usr/lib/postgresql/15/bin")


@contextmanager
def debian_server(home, path="/usr/bin:/bin", programs=BIN):
    """A cluster of our own, run as `postgres` where we are root."""
    account = {}
    if os.geteuid() == 0:
        entry = pwd.getpwnam("postgres")
        os.chown(home, entry.pw_uid, entry.pw_gid)
        account = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
    home.chmod(0o700)
    environment = {"HOME": str(home), "PATH": path, "PGDATA": str(home / "data")}

    def run(program, *arguments):
        subprocess.run(
            [programs / program, *arguments], env=environment, cwd=home, check=True, **account
        )

    run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
    run("pg_ctl", "start", "-l", "log", "-o", f"-k {home} -c listen_addresses= -c fsync=off")
    try:
        yield f"host={home} port=5432 user=postgres dbname=postgres"
    finally:
        run("pg_ctl", "stop", "--mode=immediate")


def test_install_from_a_client_that_the_server_cannot_read(kernels, shared_path, tmp_path):
    # pytest's tmp_path is closed to other accounts.
    subprocess.run(["cp", "-RLp", Path(__file__).parents[3] / "pglof", tmp_path], check=True)
    with debian_server(shared_path) as dsn:
        for command in ("install", "doctor"):
            subprocess.run(
                [sys.executable, "-m", "pglof", command, "--dsn", dsn], cwd=tmp_path, check=True
            )
        assert top_outlier(dsn) == OUTLIER


def test_the_wrong_python_on_the_servers_path_is_named(pglof, shared_path):
    # Another Python of the same version, which has none of the compiled modules that are needed.
    (library,) = Path("/usr/lib").glob("python3.*")
    other = shared_path / "other"
    (other / "lib" / library.name / "lib-dynload").mkdir(parents=True)
    for entry in library.iterdir():
        if entry.name != "lib-dynload":
            (other / "lib" / library.name / entry.name).symlink_to(entry)
    (other / "bin").mkdir()
    (other / "bin" / "python3").touch(mode=0o755)

    with debian_server(shared_path, f"{other}/bin:/usr/bin:/bin") as dsn:
        result = pglof("install", "--dsn", dsn, code=2)
    assert f"{other}/bin/python3" in result.stderr
    assert "first on the server's PATH" in result.stderr


def test_a_server_that_lists_the_language_but_lacks_its_library_does_without(pglof, shared_path):
    # As in the Alpine image. PostgreSQL finds its files from where its program is.
    copy = shared_path / "usr/lib/postgresql/15"
    shutil.copytree(BIN.parent, copy, ignore=shutil.ignore_patterns("plpython3*", "bitcode"))
    (shared_path / "usr/share").symlink_to("/usr/share")
    with debian_server(shared_path, programs=copy / "bin") as dsn:
        assert "cannot load it" in pglof("doctor", "--dsn", dsn, code=1).stdout
        told = pglof("install", "--dsn", dsn).stdout
        assert "cannot load it" in told and "compute in the client" in told
        assert "the client computes" in pglof("doctor", "--dsn", dsn).stdout
