"""What happened in a sandbox."""

import dataclasses
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from keel._run import run_files
from keel._sandbox import files
from keel._sandbox.view import View, temporary_folder

VARIABLE = "_KEEL_SANDBOX"
NAME_SERVICE = "a name server"


@dataclass
class Outcome:
    status: int
    """The program's exit status, or 0 if Keel has ended the run."""
    stragglers: list[str] = field(default_factory=list)
    """The commands that were still using PyTorch when the program ended."""
    changes: dict[str, list[str]] | None = None
    """The paths that were "made", "changed" and "removed". None where the kernel cannot tell them."""
    refused_files: list[str] = field(default_factory=list)
    refused_peers: list[str] = field(default_factory=list)

    def for_the_report(self) -> dict[str, list[str]]:
        return {**(self.changes or {}), "refused_files": self.refused_files, "refused_peers": self.refused_peers}

    def peers_of_interest(self, *, has_failed: bool) -> list[str]:
        """Libraries make DNS queries in passing, so those are listed only if the run has failed."""
        return [peer for peer in self.refused_peers if has_failed or peer != NAME_SERVICE]

    def leave(self) -> None:
        run_files.append(VARIABLE, json.dumps(dataclasses.asdict(self)).encode())

    @classmethod
    def take(cls) -> "Outcome | None":
        """Returns None if the keeper was killed."""
        data = run_files.take(VARIABLE)
        return cls(**json.loads(data)) if data else None


def changes_among(paths: Iterable[str], view: View) -> dict[str, list[str]]:
    """Changes in the working folder come first. A folder is named only if nothing in it is."""
    changes: dict[str, list[str]] = {"made": [], "changed": [], "removed": []}
    cwd = os.getcwd()
    for path in sorted(paths, key=lambda path: not files.is_under(path, cwd)):
        real, own = _version_of(path), _version_of(view.root + path)
        if real != own and (files.is_under(path, cwd) or not _is_temporary(path)) and not is_bytecode(path):
            changes["made" if real is None else "removed" if own is None else "changed"].append(path)
    for listed in changes.values():
        folders = set(map(os.path.dirname, listed))
        listed[:] = [path for path in listed if path not in folders]
    return changes


def is_bytecode(path: str) -> bool:
    return "/__pycache__" in path


def _is_temporary(path: str) -> bool:
    """Whether the path lies under a new name in the temporary folder, as those that `tempfile` makes do."""
    tops = [top for folder in (temporary_folder(), "/dev/shm") for top in files.way_down(folder, path)[:1]]
    return not all(map(os.path.lexists, tops)) or files.is_under(path, "/proc")


def _version_of(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return () if os.path.isdir(path) else (status.st_mtime_ns, status.st_size)
