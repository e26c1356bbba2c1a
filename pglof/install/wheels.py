"""Download the numerical libraries for the server's Python and platform."""

import hashlib
import re
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

import platformdirs

from pglof.errors import LofError
from pglof.install.host import Host

_LIBRARIES = ("numba", "numpy", "scipy", "threadpoolctl")
_OLDEST_GLIBC_MINOR = 17


def name(host: Host) -> str:
    """A directory name that changes whenever other wheels are needed."""
    digest = hashlib.sha256(repr((_requirements(host), _platforms(host))).encode()).hexdigest()
    return f"libraries-python{host.python}-{digest[:12]}"


def download(host: Host) -> list[Path]:
    """The wheels for this host, from the client's cache if they are there."""
    directory = platformdirs.user_cache_path("pglof") / "wheels" / name(host)
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
            staging = Path(scratch) / "wheels"
            _pip_download(host, staging)
            try:
                staging.rename(directory)
            except OSError:
                if not directory.exists():  # Otherwise a concurrent install finished first.
                    raise
    return sorted(directory.glob("*.whl"))


def _pip_download(host: Host, directory: Path) -> None:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    command += [f"--dest={directory}", f"--python-version={host.python}", "--implementation=cp"]
    command += [f"--platform={platform}" for platform in _platforms(host)]
    result = subprocess.run([*command, *_requirements(host)], capture_output=True, text=True)
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
        raise LofError(
            f"pip could not get the libraries for Python {host.python} on {host.platform}: "
            f"{reason}",
            hint="Check that pip can reach its index. The server needs Python 3.10 or later, and "
            "a platform that Numba has wheels for; elsewhere, run pglof install --no-python.",
        )


def _requirements(host: Host) -> list[str]:
    client = (sysconfig.get_python_version(), sysconfig.get_platform())
    if (host.python, host.platform) == client:
        # Only the same Numba can load the kernels that the client has compiled.
        return [f"{library}=={metadata.version(library)}" for library in _LIBRARIES]
    declared = metadata.requires("pglof") or []
    return [line for line in declared if re.split(r"[^\w-]", line)[0] in _LIBRARIES]


def _platforms(host: Host) -> list[str]:
    if host.glibc:
        minors = range(int(host.glibc.split(".")[1]), _OLDEST_GLIBC_MINOR - 1, -1)
        tags = [f"manylinux_2_{minor}" for minor in minors]
        return [f"{tag}_{host.machine}" for tag in (*tags, "manylinux2014")]
    if host.macos:
        return [f"macosx_{host.macos.split('.')[0]}_0_{host.machine}"]
    return [re.sub(r"[-.]", "_", host.platform)]
