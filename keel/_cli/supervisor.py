"""Runs a program as a child, and concludes its run. To whoever started Keel, it ends as the program did."""

import ctypes
import os
import resource
import signal
import sys
from typing import NoReturn

from keel import _report
from keel._boot.exits import REPORT_STATUS
from keel._cli.program import Program

_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_PR_SET_PDEATHSIG = 1
_CANNOT_EXECUTE = 126


def supervise(program: Program) -> int:
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if (child := os.fork()) == 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _become(program)

    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        received = signal.sigwaitinfo(awaited)
        # A positive code is the kernel's. It sends a terminal's keys to the program too.
        if received.si_signo in _PASSED_ON and (received.si_code <= 0 or received.si_signo == signal.SIGHUP):
            os.kill(child, received.si_signo)
    status = os.waitstatus_to_exitcode(ended[1])

    has_failed = _report.conclude(mentions_disuse=status == 0, own_process=child)
    if status < 0:
        _die_of(-status)
    return REPORT_STATUS if has_failed and status == 0 else status


def _become(program: Program) -> NoReturn:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # The one signal that cannot be passed on.
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(program.path, program.arguments)
    except OSError as error:
        cause = "its interpreter was not found" if isinstance(error, FileNotFoundError) else error.strerror
        print(f"keel run: {program.arguments[0]!r} cannot be run: {cause}", file=sys.stderr, flush=True)
    os._exit(_CANNOT_EXECUTE)


def _die_of(number: int) -> None:
    sys.stderr.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # This one's would overwrite the program's.
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
