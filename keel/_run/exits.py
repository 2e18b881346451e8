"""Sees and changes a process's exit status, however the program leaves."""

import atexit
import functools
import os
import posix
import sys
from collections.abc import Callable
from typing import NoReturn

from keel._boot import _exit_status
from keel._patching import patch
from keel._run import run_files

REPORT_STATUS = 66

_checks: list[Callable[[], bool]] = []


def fail_at_exit_if(check: Callable[[], bool]) -> None:
    """Calls ``check`` as the process ends, also through ``os._exit``, with which scripts skip a slow shutdown."""
    if not _checks:
        wrap_os_exit(_checked)
    _checks.append(check)
    atexit.register(_conclude, check)


def wrap_os_exit(make_wrapper: Callable[[Callable[[int], NoReturn]], object]) -> None:
    patch.wrap(os, "_exit", make_wrapper)
    patch.replace(posix, _exit=os._exit)


def note_if_it_fails(describe: Callable[[], bytes | None]) -> None:
    """``describe`` gives the note that is left if the status turns out not to be 0."""

    def prepare() -> bool:
        if (note := describe()) and (path := run_files.path_of(run_files.NOTES)):
            _exit_status.append_on_failure(os.fsencode(path), note)
        return False

    fail_at_exit_if(prepare)


def forgive_failure() -> None:
    """From now on the program's own status counts as 0."""
    _exit_status.forgive_failure()


def _conclude(check: Callable[[], bool]) -> None:
    if check():
        _exit_status.replace_success(REPORT_STATUS)


def _checked(leave: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
    @functools.wraps(leave)
    def _exit(status: int) -> NoReturn:
        try:
            for check in reversed(_checks):
                _conclude(check)
            sys.stderr.flush()
        finally:  # Whatever happens, this call must not return.
            leave(_exit_status.settle(status))

    return _exit
