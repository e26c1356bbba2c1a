"""Put pglof's code and its libraries where the server's Python can import them."""

import hashlib
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pglof.install.progress import Progress
from pglof.install.resources import MIGRATIONS, PACKAGE, SQL
from pglof.install.runtime import host, wheels
from pglof.install.session import Connection
from pglof.spec.errors import LofError


@dataclass(frozen=True)
class Runtime:
    """The server's directories for sys.path: the code's, then the libraries'."""

    paths: tuple[str, ...]


def current_build() -> str:
    """A hash of the client's copy of pglof: its code, its scripts and its revisions."""
    digest = hashlib.sha256()
    for path in [*_files("*.py"), *sorted(SQL.rglob("*.*")), *sorted(MIGRATIONS.rglob("*.py"))]:
        digest.update(f"{path.relative_to(PACKAGE).as_posix()}\0".encode())
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def plan(server: host.Host, directory: str | None) -> Runtime:
    """Choose the server's directories for this client's code and libraries."""
    root = PurePosixPath(directory or f"{server.home}/.pglof")
    if not root.is_absolute():
        raise LofError(
            f'the runtime directory "{root}" is not an absolute path',
            hint="Pass a full path on the server's host as --runtime-dir.",
        )
    return Runtime((str(root / f"pglof-{current_build()}"), str(root / wheels.name(server))))


def ship(connection: Connection, server: host.Host, runtime: Runtime, progress: Progress) -> None:
    """Send whichever of the runtime's directories the server lacks."""
    code, libraries = runtime.paths
    if not host.has_directory(connection, libraries):
        progress(f"Downloading NumPy, SciPy and Numba for the server's Python {server.python}")
        archives = wheels.download(server)
        progress("Sending the libraries to the server")
        host.unpack(connection, archives, libraries)
    if not host.has_directory(connection, code):
        progress("Sending pglof to the server")
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch) / "pglof.tar"
            _pack_code(archive)
            host.unpack(connection, [archive], code)


def _pack_code(archive: Path) -> None:
    # Numba uses a cached kernel only if its source file's mtime is unchanged. The PAX format keeps
    # the fractions of a second in an mtime.
    with tarfile.open(archive, "w", format=tarfile.PAX_FORMAT, dereference=True) as tar:
        for path in _files("*.py") + _files("*.nb[ic]"):
            tar.add(path, path.relative_to(PACKAGE.parent).as_posix(), filter=_private)


def _private(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mode = 0o600
    return member


def _files(pattern: str) -> list[Path]:
    # The revisions never run in the server, and a checkout only links to them.
    resources = PACKAGE / "_resources"
    return sorted(path for path in PACKAGE.rglob(pattern) if not path.is_relative_to(resources))
