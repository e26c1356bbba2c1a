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

from pglof.install.runtime.host import Host
from pglof.spec.errors import LofError

_LIBRARIES = ("numba", "numpy", "scipy")
# The older names of wheels for glibc 2.17, 2.12 and 2.5.
_ALIASES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def name(host: Host) -> str:
    """A directory name that changes whenever other wheels are needed."""
    wanted = (_choices(host), host.abi, _platforms(host))
    digest = hashlib.sha256(repr(wanted).encode()).hexdigest()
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
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    command += ["--only-binary=:all:", f"--dest={directory}", "--implementation=cp"]
    # pip uses the client's own value for any of these options that is left out.
    command += [f"--python-version={host.python}", f"--abi={host.abi}"]
    command += [f"--platform={platform}" for platform in _platforms(host)]
    for requirements in _choices(host):
        result = subprocess.run([*command, *requirements], capture_output=True, text=True)
        if not result.returncode:
            return
    reason = result.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
    system = f"{host.platform} with {host.libc}" if host.libc else host.platform
    raise LofError(
        f"pip could not get the libraries for Python {host.python} on {system}: {reason}",
        hint="Numba has no wheels for musl, as in Alpine images. Use an image based on Debian, or "
        "run pglof install --no-python to compute in the client."
        if host.libc.startswith("musl")
        else "Check that pip can reach its index. The server needs Python 3.10 or later, and "
        "a platform that Numba has wheels for; elsewhere, run pglof install --no-python.",
    )


def _choices(host: Host) -> list[list[str]]:
    """The lists of requirements to try, best first. Each keeps within pglof's own bounds."""
    lines = metadata.requires("pglof") or []
    declared = [line for line in lines if re.split(r"[^\w-]", line)[0] in _LIBRARIES]
    if (host.python, host.platform) != (sysconfig.get_python_version(), sysconfig.get_platform()):
        return [declared]
    # Prefer the client's versions, because only the same Numba can load the kernels that the client
    # has compiled. The second choice is for a server whose C library those versions do not support.
    pins = [f"{library}=={metadata.version(library)}" for library in _LIBRARIES]
    return [pins + declared, declared]


def _platforms(host: Host) -> list[str]:
    """The platform tags that the server can run, newest first.

    pip adds the older tags by itself only for macOS.
    """
    if host.macos:
        major, minor = host.macos.split(".")[:2]
        return [f"macosx_{major}_{minor if major == '10' else 0}_{host.machine}"]
    if not host.libc:
        return [re.sub(r"[-.]", "_", host.platform)]
    library, major, newest = re.split(r"[ .]", host.libc)
    family = "manylinux" if library == "glibc" else "musllinux"
    tags = []
    for older in range(int(newest), -1, -1):
        tags.append(f"{family}_{major}_{older}")
        if library == "glibc" and older in _ALIASES:
            tags.append(_ALIASES[older])
    return [f"{tag}_{host.machine}" for tag in tags]
