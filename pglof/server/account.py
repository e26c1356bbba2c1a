"""The operating-system account that the private server runs as, and where its files go."""

import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs


@dataclass(frozen=True)
class Account:
    """The caller's own account, or `nobody` for root, because PostgreSQL refuses to run as root."""

    uid: int
    gid: int
    cache: Path
    state: Path

    @classmethod
    def current(cls) -> "Account":
        if os.geteuid() != 0:
            cache = platformdirs.user_cache_path("pglof")
            return cls(os.geteuid(), os.getegid(), cache, platformdirs.user_data_path("pglof"))
        # Root's home is closed to other accounts.
        nobody = pwd.getpwnam("nobody")
        return cls(nobody.pw_uid, nobody.pw_gid, Path("/var/cache/pglof"), Path("/var/lib/pglof"))

    @property
    def home(self) -> Path:
        """The HOME of every private server, so that they share one Python runtime."""
        return self.state / "home"

    def prepare(self) -> None:
        """Make the directories that servers share."""
        for directory in (self.cache, self.state):
            directory.mkdir(parents=True, exist_ok=True)
            directory.chmod(0o711)
        self.make_directory(self.home)

    def make_directory(self, path: Path) -> None:
        """Make a directory that this account alone can enter."""
        path.mkdir(mode=0o700, exist_ok=True)
        os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def can_enter(self, directory: Path) -> bool:
        return self.run(["test", "-x", str(directory)]).returncode == 0

    def run(self, command: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
        """Run a program as this account and capture its output."""
        if self.uid != os.geteuid():
            options |= {"user": self.uid, "group": self.gid, "extra_groups": []}
        return subprocess.run(command, capture_output=True, text=True, cwd=self.home, **options)
