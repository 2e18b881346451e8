"""A line on the terminal that shows a dry run going on, and keeps out of the way of the program's own output."""

import functools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable

from torch_keel import _C
from torch_keel._fit import steps

_SECONDS = 0.25
_CLEAR = b"\r\x1b[K"

_lock = threading.RLock()
_stopped = threading.Event()
_is_shown = False
_is_at_line_start = True


def stop() -> None:
    _stopped.set()
    _hide()


def _hide() -> None:
    global _is_shown
    with _lock:
        if _is_shown:
            os.write(2, _CLEAR)
        _is_shown = False


def _hiding(write: Callable[[str], int]) -> Callable[[str], int]:
    process = os.getpid()

    @functools.wraps(write)
    def hidden(text: str) -> int:
        global _is_at_line_start
        if os.getpid() != process:
            return write(text)  # A fork may have inherited the lock held.
        with _lock:
            _hide()
            _is_at_line_start = text.endswith("\n") if text else _is_at_line_start
            return write(text)

    return hidden


def _text(seconds: float) -> str:
    parts = [f"{seconds:.0f} s", f"{steps.made()}{f' of {steps.LIMIT}' * bool(steps.LIMIT)} steps"]
    if _C.is_initialized():
        peak = max(_C.memory_stats(index)["allocated_bytes"]["all"]["peak"] for index in range(_C.device_count()))
        parts += [f"{_C.launch_stats()['queued']:,} operators", f"peak {peak / 2**30:.2f} GiB"]
    return f"keel: dry run: {', '.join(parts)}"


def _show_until_stopped() -> None:
    global _is_shown
    start = time.monotonic()
    while not _stopped.wait(_SECONDS) and threading.main_thread().is_alive():
        text = _text(time.monotonic() - start)
        with _lock:
            if _is_at_line_start and not _stopped.is_set():
                os.write(2, _CLEAR + text.encode()[: (os.get_terminal_size(2).columns or 80) - 1])
                _is_shown = True
    _hide()


def install() -> None:
    is_first = os.environ.get("LOCAL_RANK", "0") == "0" or _C.describe_settings()["is_alone"]
    is_child = getattr(multiprocessing.current_process(), "_inheriting", False)
    if not os.isatty(2) or os.environ.get("TERM") == "dumb" or not is_first or is_child:
        return
    for stream in (sys.stdout, sys.stderr):
        if stream.isatty():
            setattr(stream, "write", _hiding(stream.write))  # noqa: B010
    thread = threading.Thread(target=_show_until_stopped, name="keel-progress")
    thread.start()
