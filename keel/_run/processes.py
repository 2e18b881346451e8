"""Other processes, as /proc shows them, and the small helpers that a run forks. One that has gone shows nothing."""

import os
import signal
from collections.abc import Callable, Iterable

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_HELPER = b"keel-helper"


def start_helper(work: Callable[[], object], keeping: Iterable[int]) -> int:
    """Runs ``work`` in a process that is not this one's child, nor in its job, and that has only some descriptors."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.setsid()
            if helper := os.fork():
                os.write(writing, str(helper).encode())
            else:
                _prctl(_PR_SET_NAME, _HELPER)
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
                kept = sorted(keeping)
                for low, high in zip([-1, *kept], [*kept, max(map(int, os.listdir("/proc/self/fd"))) + 1], strict=True):
                    os.closerange(low + 1, high)
                work()
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        os.waitpid(child, 0)
        return int(pipe.read())


def is_helper(pid: int) -> bool:
    return _read(pid, "comm").strip() == _HELPER


def signal_at_parents_death(number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)


def _prctl(option: int, argument: int | bytes) -> None:
    import ctypes  # It loads slowly, and most processes of a run do not need it.

    ctypes.CDLL(None).prctl(option, argument)


def all_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def descendants(ancestor: int) -> set[int]:
    return offspring_among(all_pids(), {ancestor})


def offspring_among(pids: Iterable[int], ancestors: set[int]) -> set[int]:
    parents = {pid: _stat_field(pid, 4) for pid in pids}
    found: set[int] = set()
    while children := {pid for pid, parent in parents.items() if parent in ancestors} - found:
        found |= children
        ancestors = children
    return found


def group_of(pid: int) -> int:
    return _stat_field(pid, 5)


def ticks_of(pid: int) -> int:
    """The CPU time that it and the children that it has waited for have taken."""
    return sum(_stat_field(pid, number) for number in (14, 15, 16, 17))


def command_of(pid: int) -> str:
    return " ".join(os.fsdecode(_read(pid, "cmdline")).replace("\0", " ").split())


def maps_of(pid: int) -> bytes:
    return _read(pid, "maps")


def _stat_field(pid: int, number: int) -> int:
    """Fields are numbered as in proc(5)."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[number - 3]) if fields else 0


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""
