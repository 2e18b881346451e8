"""The watch for a process of the run that uses PyTorch without Keel, as one of another environment does.

Such a process runs none of Keel's code, so a helper looks at what each has loaded.
"""

import os
import time

from keel._boot import _exit_status
from keel._run import notes, processes

# Importing PyTorch takes several times as long.
_SECONDS = 0.1
# Every process that has Keel loads this library as it starts. The import above loads it before the watch begins.
_SIGN_OF_KEEL = _exit_status.__name__.replace(".", "/").encode()
_SIGN_OF_PYTORCH = b"/libtorch_python.so"


def watch() -> None:
    """Watches the descendants of this process, and of the program that it becomes."""
    first = os.getpid()
    processes.start_helper(lambda: _watch(first), keeping=())


def _lacks_keel(maps: bytes) -> bool:
    return _SIGN_OF_PYTORCH in maps and _SIGN_OF_KEEL not in maps


def _watch(first: int) -> None:
    members, seen = {first}, {first}
    settled: dict[int, str] = {}  # An exec changes a process's command, and it is then checked again.
    while notes.is_in_a_run():
        time.sleep(_SECONDS)
        present = processes.all_pids()
        members = (members | processes.offspring_among(present - seen, members)) & present
        seen = present
        settled = {pid: command for pid, command in settled.items() if pid in members}
        for pid in members:
            if settled.get(pid) == (command := processes.command_of(pid)):
                continue
            if _SIGN_OF_PYTORCH in (maps := processes.maps_of(pid)):
                settled[pid] = command
                # A process that exits while its maps are being read cuts them short, so they are read twice.
                if _lacks_keel(maps) and _lacks_keel(processes.maps_of(pid)):
                    notes.leave("lost", command=command)
