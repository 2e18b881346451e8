"""Ends a process early, once ``--steps`` has what it asked for."""

import multiprocessing
import os
import sys
import threading
import time
from typing import NoReturn

from keel._run import early_end, exits
from torch_keel._fit import answering

# A program may catch the exit, or wait at its end for a thread that never stops.
_MOST_EXITS = 3
_SECONDS_TO_LEAVE = 10

_exits = 0


def end(when: str, doubt: str = "") -> NoReturn:
    """The answer is given first, so what the program does on its way out cannot change it."""
    global _exits
    answering.leave(when, doubt)
    exits.forgive_failure()
    _exits += 1
    # A notebook would show the exit as a cell's error, and go on or fail.
    if _is_a_kernel():
        _flush()
        if early_end.request(early_end.NOW):
            threading.Event().wait()
    if multiprocessing.parent_process() is not None:
        early_end.request(early_end.WHEN_IDLE)
    if _exits <= _MOST_EXITS and threading.current_thread() is threading.main_thread():
        threading.Thread(target=_leave, args=(_SECONDS_TO_LEAVE,), daemon=True).start()
        raise SystemExit(0)
    _leave(0)


def _is_a_kernel() -> bool:
    application = getattr(sys.modules.get("ipykernel.kernelapp"), "IPKernelApp", None)
    return application is not None and application.initialized()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.flush()


def _leave(seconds: float) -> NoReturn:
    time.sleep(seconds)
    try:
        _flush()
    finally:
        os._exit(0)
