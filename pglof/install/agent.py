"""The installer's steps on the server's host.

This text is sent as a PL/Python DO block before anything is installed there, so it imports only
the standard library.
"""

import base64
import os
import platform
import shutil
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any


def describe() -> dict[str, Any]:
    return {
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "platform": sysconfig.get_platform(),
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1],
        "macos": platform.mac_ver()[0],
        "byteorder": sys.byteorder,
        "home": str(Path.home()),
    }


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
                # The installer's own archive. extractall(filter=...) is too new for some servers.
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
