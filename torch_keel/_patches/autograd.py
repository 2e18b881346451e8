"""Keeps autograd's threads from aborting the process as it exits.

After backward() has returned, such a thread may still be dropping Python's objects. If it asks for the GIL while Python
finalises, the process aborts. A machine with few cores makes that likely enough to matter.
"""

import atexit
import contextlib
import os
import time
from pathlib import Path

_MOST_SECONDS = 2


def _states() -> list[str]:
    states = []
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):  # A thread may end meanwhile.
            name, _, rest = Path(f"/proc/self/task/{thread}/stat").read_bytes().rpartition(b") ")
            states += [chr(rest[0])] * (b"(pt_autograd" in name)
    return states


def _wait_until_idle() -> None:
    """A thread that waits for the GIL sleeps too, but a pause wakes it."""
    deadline, idle_looks = time.monotonic() + _MOST_SECONDS, 0
    while idle_looks < 2 and time.monotonic() < deadline and (states := _states()):
        idle_looks = idle_looks + 1 if set(states) == {"S"} else 0
        time.sleep(0.0005)


def register() -> None:
    atexit.register(_wait_until_idle)
