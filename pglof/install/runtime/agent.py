"""The installer's steps on the server's host.

This text is sent as a PL/Python DO block before anything is installed there, so it imports only
the standard library.
"""

import base64
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any


def describe() -> dict[str, Any]:
    major, minor = sys.version_info[:2]
    return {
        "python": f"{major}.{minor}",
        "abi": f"cp{major}{minor}{'t' if sysconfig.get_config_var('Py_GIL_DISABLED') else ''}",
        "platform": sysconfig.get_platform(),
        "machine": _machine(),
        "libc": _libc(),
        "macos": platform.mac_ver()[0],
        "byteorder": sys.byteorder,
        "home": str(Path.home()),
    }


def _machine() -> str:
    """The architecture of this process.

    platform.machine() names the kernel's, but a 32-bit server can run under a 64-bit kernel.
    """
    name = platform.machine()
    return name if sys.maxsize > 2**32 else {"x86_64": "i686", "aarch64": "armv7l"}.get(name, name)


def _libc() -> str:
    """The C library of this process, such as "glibc 2.36" or "musl 1.2", or "" if it is neither.

    platform.libc_ver() can guess from sys.executable, which is not the program that runs here.
    """
    if sys.platform != "linux":
        return ""
    with suppress(OSError, ValueError):
        if glibc := re.match(r"glibc \d+\.\d+", os.confstr("CS_GNU_LIBC_VERSION") or ""):
            return glibc[0]
    # musl tells its version only when its loader is run as a program.
    for loader in Path("/lib").glob("ld-musl-*.so.1"):
        usage = subprocess.run([loader], capture_output=True, text=True).stderr
        if version := re.search(r"Version (\d+\.\d+)", usage):
            return f"musl {version[1]}"
    return ""


def exists(directory: str) -> bool:
    return Path(directory).is_dir()


def begin(directory: str) -> str:
    """Make a staging area beside `directory`, where a rename is atomic."""
    parent = Path(directory).parent
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if parent.stat().st_uid not in (0, os.geteuid()) or parent.stat().st_mode & 0o002:
        raise PermissionError(f"other accounts can write to {parent}")
    return tempfile.mkdtemp(prefix=".staging-", dir=parent)


def append(staging: str, name: str, data: str) -> None:
    with (Path(staging) / name).open("ab") as archive:
        archive.write(base64.b64decode(data))


def finish(staging: str, directory: str) -> None:
    """Unpack the staged archives, and make them appear as `directory` all at once."""
    unpacked = Path(staging) / "unpacked"
    try:
        for path in Path(staging).glob("*.whl"):
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(unpacked)
        for path in Path(staging).glob("*.tar"):
            with tarfile.open(path) as tar:
                # The installer made this archive, so its members are trusted. The filter is set as
                # an attribute because older Pythons lack extractall(filter=...).
                tar.extraction_filter = lambda member, _: member
                tar.extractall(unpacked)
        try:
            unpacked.rename(directory)
        except OSError:
            # An install into another database may have got there first, with the same files.
            if not exists(directory):
                raise
    finally:
        shutil.rmtree(staging)
