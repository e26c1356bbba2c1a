"""Fetch PostgreSQL and PL/Python from conda-forge, once for all data directories."""

import asyncio
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from pglof.install.progress import Progress
from pglof.server.locks import locked
from pglof.spec.errors import LofError

DEFAULT_VERSION = 18
CLIENT_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Programs:
    """One set of server programs."""

    version: int
    postgis: bool
    python: str = CLIENT_PYTHON

    def prefix(self, cache: Path) -> Path:
        extras = "-postgis" if self.postgis else ""
        return cache / f"postgresql{self.version}-python{self.python}{extras}"

    def fetch(self, cache: Path, progress: Progress) -> None:
        """Install these programs into the cache, unless they are there."""
        # A marker file shows that the install finished. Packages embed their prefix, so they cannot
        # be installed elsewhere and renamed into place.
        complete = self.prefix(cache) / ".complete"
        if complete.exists():
            return
        progress(f"Downloading PostgreSQL {self.version} (first time only)")
        with locked(cache / f"{self.prefix(cache).name}.lock"):
            if complete.exists():
                return
            umask = os.umask(0o022)  # The server may run under a different account.
            try:
                asyncio.run(self._install(cache))
                self._compile_library(cache)
            finally:
                os.umask(umask)
            complete.touch()

    def _compile_library(self, cache: Path) -> None:
        """The server may not write here, so each connection would compile what it imports."""
        prefix, unused = self.prefix(cache), "site-packages|idlelib|lib2to3|tkinter"
        python, library = prefix / "bin" / "python3", prefix / "lib" / f"python{self.python}"
        subprocess.run(
            [python, "-I", "-m", "compileall", "-qq", "-x", unused, library], check=False
        )

    async def _install(self, cache: Path) -> None:
        specs = [f"postgresql {self.version}.*", "postgresql-plpython", f"python {self.python}.*"]
        if self.postgis:
            specs += ["postgis", "pgvector"]
        await install_packages(f"PostgreSQL {self.version}", specs, self.prefix(cache), cache)


async def install_packages(what: str, specs: list[str], prefix: Path, cache: Path) -> None:
    try:
        import rattler
        from rattler.exceptions import GatewayError, InstallerError, SolverError
    except ModuleNotFoundError as error:
        raise LofError(
            "the private server needs the package py-rattler",
            hint="Install pglof with its server extra: pip install '.[server]' in a checkout.",
        ) from error

    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=cache / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
    except (GatewayError, InstallerError, SolverError) as error:
        raise LofError(
            f"could not get {what} from conda-forge: {error}",
            hint="Check the network connection, then run the command again.",
        ) from error
