"""The folder that holds all that a sandbox writes. It is removed however the run ends."""

import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
import time

from keel._run import processes

_PREFIX = "keel-dry-"
_SECONDS_TO_LOCK = 60


class Scratch:
    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix=_PREFIX, dir=_choose_place())
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        self.lifeline, self._holding = os.pipe()
        """A read of it returns when every process that holds this object has ended or let go."""
        processes.start_helper(self._remove_when_abandoned, keeping=[self.lifeline])

    def let_go(self) -> None:
        for descriptor in (self._lock, self.lifeline, self._holding):
            os.close(descriptor)

    def remove(self) -> None:
        _remove(self.path)
        self.let_go()

    def _remove_when_abandoned(self) -> None:
        _remove_stale(os.path.dirname(self.path))
        os.read(self.lifeline, 1)
        _remove(self.path)


def _choose_place() -> str:
    """/var/tmp is on a disk where /tmp may be in memory. Another is taken if it has much more room."""
    named = ("/var/tmp", os.environ.get("TMPDIR", "/tmp"), "/tmp", "/dev/shm")
    usable = [os.path.realpath(each) for each in named if os.path.isdir(each) and os.access(each, os.W_OK | os.X_OK)]
    if not usable:
        raise RuntimeError("a dry run needs a folder for what it writes, and neither TMPDIR nor /var/tmp is writable")

    def merit(place: str) -> tuple[bool, bool, int]:
        disk = os.statvfs(place)
        return not disk.f_flag & os.ST_NOEXEC, place != "/dev/shm", min(disk.f_bavail * disk.f_frsize >> 34, 4)

    return max(usable, key=merit)


def _remove_stale(place: str) -> None:
    """A power cut leaves a folder behind, and so does killing every process at once."""
    for path in glob.glob(os.path.join(glob.escape(place), f"{_PREFIX}????????")):
        with contextlib.suppress(OSError):
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            status = os.fstat(lock)
            if status.st_uid == os.geteuid() and status.st_mtime < time.time() - _SECONDS_TO_LOCK:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(path)


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    # What is left lies in folders that their owner may not enter, as an overlay's work folder.
    for folder, names, _ in os.walk(path):
        for inner in (os.path.join(folder, name) for name in names):
            if not os.path.islink(inner):
                with contextlib.suppress(OSError):
                    os.chmod(inner, 0o700)
    shutil.rmtree(path, ignore_errors=True)
