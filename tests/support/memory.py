"""Watch a backend's memory."""

import re
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.support.backends import Borrowed


def megabytes(db, field):
    assert not isinstance(db, Borrowed), "mark the test fresh: a used backend hides a rise"
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


@contextmanager
def private_peak(db):
    """How far the backend's own memory rises, without the shared buffers that it touches."""
    before, peak, done = megabytes(db, "RssAnon"), [0.0], threading.Event()

    def watch():
        while not done.wait(0.002):
            peak[0] = max(peak[0], megabytes(db, "RssAnon") - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
