"""The folder in which Keel keeps compiled kernels and graphs from one run to the next."""

import contextlib
import json
import os
import shutil
from pathlib import Path

VARIABLE = "_KEEL_DRY_RUN_CACHE"


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "keel").absolute()


class DryRunCache:
    """The one folder that every dry run may really write. No real run reads it.

    A run that compiles nothing must leave nothing. So until the folder exists, a run gets one in its scratch space.
    """

    def __init__(self, scratch: str) -> None:
        self._kept = folder().resolve() / "dry-run"
        self.path = self._kept if os.access(self._kept, os.W_OK) else Path(scratch, "cache")
        self.path.mkdir(exist_ok=True)
        os.environ[VARIABLE] = str(self.path)

    def keep(self) -> None:
        """The first process calls this at the end. It does nothing if there is no room, or another run has."""
        with contextlib.suppress(OSError):
            if self.path == self._kept or not any(each.is_file() for each in self.path.rglob("*")):
                return
            # Triton lists each kernel's files by their whole paths.
            old, new = (json.dumps(str(each))[1:-1] for each in (self.path, self._kept))
            for listing in self.path.glob("*/*/__grp__*"):
                listing.write_text(listing.read_text().replace(old, new))
            arriving = self._kept.with_name(f"dry-run-{os.getpid()}")
            try:
                shutil.copytree(self.path, arriving, symlinks=True)
                arriving.rename(self._kept)
            finally:
                shutil.rmtree(arriving, ignore_errors=True)
