"""The folder in which Keel keeps compiled kernels and graphs from one run to the next."""

import contextlib
import fcntl
import os
from pathlib import Path

VARIABLE = "_KEEL_DRY_RUN_CACHE"


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "keel").absolute()


class DryRunCache:
    """The one folder that every dry run may really write. No real run reads it."""

    def __init__(self) -> None:
        own = folder().resolve() / "dry-run"
        self._created = [each for each in (own, *own.parents) if not os.path.lexists(each)]
        self.writable: list[str] = []
        """It is empty if the folder cannot be made."""
        with contextlib.suppress(OSError):
            own.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(own, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_SH)
            if os.access(own, os.W_OK):
                self.writable.append(str(own))
                os.environ[VARIABLE] = str(own)

    def close(self) -> None:
        """A run that has compiled nothing leaves nothing, unless another is using the folder."""
        with contextlib.suppress(OSError):
            for each in self._created if self.writable else ():
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                each.rmdir()
