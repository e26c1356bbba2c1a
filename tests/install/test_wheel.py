"""The built package, installed outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.smoke import OUTLIER, top_outlier

pytestmark = pytest.mark.wheel


def test_the_wheel_starts_a_server_that_scores(tmp_path, new_server):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    # `build` makes the wheel from the sdist, so this covers both.
    run(sys.executable, "-m", "build", "--outdir", tmp_path, Path(__file__).parents[2])
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(sys.executable, "-m", "uv", "pip", "install", "--python", "venv", f"{wheel}[server]")

    pglof = tmp_path / "venv" / "bin" / "pglof"
    started = run(pglof, "server", "start", "--data-dir", new_server().data_dir)
    dsn = started.stdout.splitlines()[-1]
    run(pglof, "doctor", "--dsn", dsn)
    assert top_outlier(dsn) == OUTLIER
