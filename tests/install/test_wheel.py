"""The package, installed outside the checkout from a wheel and from a git URL."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.wheel

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs(origin, tmp_path, new_server):
    def run(*command):
        ran = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)
        return ran.stdout

    if origin == "wheel":
        # `build` makes the wheel from the sdist, so this covers both.
        run(sys.executable, "-m", "build", "--outdir", tmp_path, CHECKOUT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        url = f"git+{CHECKOUT.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(sys.executable, "-m", "uv", "pip", "install", "--python", "venv", f"pglof[server] @ {url}")

    pglof = tmp_path / "venv" / "bin" / "pglof"
    shown = run(pglof, "demo", "--data-dir", new_server().data_dir)
    assert "Sydney" in shown
    assert "<html" in (tmp_path / "pglof-demo.html").read_text()

    (psql, dsn), (_, *stop) = map(shlex.split, shown.splitlines()[-2:])
    assert run(psql, dsn, "-XAtc", "SELECT rows > 200000 AND is_fresh FROM lof_status") == "t\n"
    run(pglof, "doctor", "--dsn", dsn)
    assert "has stopped" in run(pglof, *stop)
