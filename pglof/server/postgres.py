"""Create, start and stop one private PostgreSQL cluster."""

import json
import os
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from pglof.install.progress import Progress, silent
from pglof.server.account import Account
from pglof.server.locks import locked
from pglof.server.programs import DEFAULT_VERSION, Programs
from pglof.spec.errors import LofError

_IDENTITY = "server.json"
_LOCK = "server.lock"


@dataclass(frozen=True)
class _Identity:
    """The settings that are kept from one start to the next, so that the DSN never changes."""

    programs: Programs
    socket_dir: str
    password: str

    @classmethod
    def read(cls, path: Path) -> "_Identity":
        fields = json.loads(path.read_text())
        return cls(Programs(**fields.pop("programs")), **fields)

    def write(self, path: Path) -> None:
        path.touch(mode=0o600)
        path.write_text(json.dumps(asdict(self)))


class Server:
    """A server that listens on a socket in a private directory, and nowhere else.

    `data_dir` holds the cluster (`pgdata`) and its password. The password keeps out the other
    users of the account `nobody`, which root's servers run as.
    """

    user = "postgres"
    port = 5432

    def __init__(self, data_dir: Path | None = None) -> None:
        self.account = Account.current()
        self.data_dir = (data_dir or self.account.state / "default").resolve()

    @property
    def pgdata(self) -> Path:
        return (self.data_dir / "pgdata").resolve()

    @property
    def log(self) -> Path:
        return self.pgdata / "server.log"

    @property
    def version(self) -> int:
        return self._identity.programs.version

    @property
    def bin_dir(self) -> Path:
        return self._identity.programs.prefix(self.account.cache) / "bin"

    @property
    def host(self) -> str:
        return self._identity.socket_dir

    @property
    def password(self) -> str:
        return self._identity.password

    def dsn(self, dbname: str = "postgres", user: str = user) -> str:
        """A URI for the superuser, or for another role that has the same password."""
        login = f"{quote(user, safe='')}:{self.password}"
        return f"postgresql://{login}@/{quote(dbname, safe='')}?host={self.host}&port={self.port}"

    def create(
        self,
        version: int | None = None,
        *,
        postgis: bool = False,
        standby_of: "Server | None" = None,
        progress: Progress = silent,
    ) -> None:
        """Fetch the programs and create the cluster, unless they already exist."""
        self.account.prepare()
        self._claim_data_dir()
        with locked(self.data_dir / _LOCK):
            identity = self._choose_identity(version, postgis, standby_of)
            identity.programs.fetch(self.account.cache, progress)
            identity.write(self.data_dir / _IDENTITY)
            if (self.pgdata / "PG_VERSION").exists():
                return
            progress("Creating the database cluster")
            self._make_pgdata()
            if standby_of:
                source = f"--dbname={standby_of.dsn()}"
                self.run("pg_basebackup", source, "-D", self.pgdata, "-R", "--checkpoint=fast")
            else:
                self._initdb()

    def start(
        self,
        version: int | None = None,
        *,
        postgis: bool = False,
        standby_of: "Server | None" = None,
        settings: Mapping[str, str] | None = None,
        progress: Progress = silent,
    ) -> None:
        """Start the server unless it is running. `settings` apply until the next start."""
        self.create(version, postgis=postgis, standby_of=standby_of, progress=progress)
        with locked(self.data_dir / _LOCK):
            if self.is_running():
                return
            progress(f"Starting PostgreSQL {self.version}")
            self._make_socket_dir()
            private = {"listen_addresses": "", "unix_socket_directories": self.host}
            chosen = {**(settings or {}), **private}
            options = shlex.join(f"--{name}={value}" for name, value in chosen.items())
            if self.run("pg_ctl", "start", "-l", self.log, "-o", options, check=False).returncode:
                reason = "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])
                raise LofError(f"PostgreSQL did not start:\n{reason}", hint=f"See {self.log}.")

    def stop(self, mode: Literal["smart", "fast", "immediate"] = "fast") -> bool:
        """Stop the server, and say whether it was running."""
        if not self.is_running():
            return False
        self.run("pg_ctl", "stop", "--mode", mode)
        if not any(Path(self.host).iterdir()):
            Path(self.host).rmdir()
        return True

    def is_running(self) -> bool:
        started = (self.pgdata / "postmaster.pid").exists()
        return started and self.run("pg_ctl", "status", check=False).returncode == 0

    def run(
        self, program: str, *arguments: str | Path, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run one of PostgreSQL's programs as the server's account, aimed at this server."""
        command = [str(self.bin_dir / program), *map(str, arguments)]
        result = self.account.run(command, env=self._environment())
        if check and result.returncode:
            raise LofError(f"{program} failed: {(result.stderr or result.stdout).strip()}")
        return result

    @property
    def _identity(self) -> _Identity:
        return _Identity.read(self.data_dir / _IDENTITY)

    def _environment(self) -> dict[str, str]:
        prefix = self.bin_dir.parent
        return {
            # PL/Python takes its standard library from the first python3 on the PATH.
            "PATH": f"{self.bin_dir}{os.pathsep}{os.defpath}",
            "HOME": str(self.account.home),
            "PROJ_DATA": str(prefix / "share" / "proj"),
            "PGDATA": str(self.pgdata),
            "PGHOST": self.host,
            "PGPORT": str(self.port),
            "PGUSER": self.user,
            "PGPASSWORD": self.password,
        }

    def _claim_data_dir(self) -> None:
        if self.data_dir.is_file():
            raise LofError(f'"{self.data_dir}" is a file', hint="Pass a directory as --data-dir.")
        self.data_dir.mkdir(parents=True, exist_ok=True)
        names = {entry.name for entry in self.data_dir.iterdir()}
        if names and _LOCK not in names:
            raise LofError(
                f'"{self.data_dir}" is not empty, and holds no pglof server',
                hint="Pass a new or empty directory as --data-dir.",
            )
        self.data_dir.chmod(0o711)

    def _choose_identity(
        self, version: int | None, postgis: bool, standby_of: "Server | None"
    ) -> _Identity:
        if not (self.data_dir / _IDENTITY).exists():
            # A socket's path is limited to about 100 bytes, and data_dir or TMPDIR may be longer.
            socket_dir = f"/tmp/pglof-{secrets.token_hex(8)}"
            if standby_of:
                return replace(standby_of._identity, socket_dir=socket_dir)
            programs = Programs(version or DEFAULT_VERSION, postgis)
            return _Identity(programs, socket_dir, secrets.token_hex(16))

        identity = self._identity
        if version not in (None, self.version):
            raise LofError(
                f'"{self.data_dir}" holds a PostgreSQL {self.version} cluster, not {version}',
                hint="Leave out --pg-version, or pass another --data-dir.",
            )
        if postgis and not identity.programs.postgis:
            if self.is_running():
                raise LofError(
                    "the server is running without PostGIS",
                    hint="Run pglof server stop, then start it with --postgis.",
                )
            return replace(identity, programs=replace(identity.programs, postgis=True))
        return identity

    def _make_pgdata(self) -> None:
        if not self.account.can_enter(self.data_dir) and not self.pgdata.exists():
            # The server's account cannot reach data_dir, so the cluster goes elsewhere, behind a
            # link. Opening the directories above data_dir would expose whatever else they hold.
            reachable = tempfile.mkdtemp(prefix="pgdata-", dir=self.account.state)
            link = self.data_dir / "pgdata"
            link.unlink(missing_ok=True)
            link.symlink_to(reachable)
        self.account.make_directory(self.pgdata)

    def _initdb(self) -> None:
        with tempfile.NamedTemporaryFile("w", dir=self.account.home) as password:
            os.fchown(password.fileno(), self.account.uid, self.account.gid)
            password.write(self.password)
            password.flush()
            self.run(
                "initdb",
                f"--username={self.user}",
                f"--pwfile={password.name}",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--locale=C",
            )

    def _make_socket_dir(self) -> None:
        path = Path(self.host)
        # After a reboot has emptied /tmp, someone else could have taken the name.
        if os.path.lexists(path) and (path.is_symlink() or path.stat().st_uid != self.account.uid):
            raise LofError(f'"{path}" is not the server\'s own directory', hint="Remove it.")
        self.account.make_directory(path)
