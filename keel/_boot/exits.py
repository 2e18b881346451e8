"""Turns a successful exit into a failure, however the program leaves."""

import atexit
import functools
import os
import posix
import sys
from collections.abc import Callable
from typing import NoReturn

REPORT_STATUS = 66

_checks: list[Callable[[], bool]] = []


def fail_at_exit_if(check: Callable[[], bool]) -> None:
    """Calls ``check`` as the process ends, also through ``os._exit``, with which scripts skip a slow shutdown."""
    if not _checks:
        vars(os)["_exit"] = vars(posix)["_exit"] = _checked(os._exit)
    _checks.append(check)
    atexit.register(_conclude, check)


def _conclude(check: Callable[[], bool]) -> None:
    if check():
        from keel._boot import _exit_status

        _exit_status.replace_success(REPORT_STATUS)


def _checked(leave: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
    @functools.wraps(leave)
    def _exit(status: int) -> NoReturn:
        failed = False
        try:
            for check in reversed(_checks):
                failed |= check()
            sys.stderr.flush()
        finally:  # Whatever happens, this call must not return.
            leave(REPORT_STATUS if failed and status % 256 == 0 else status)

    return _exit
