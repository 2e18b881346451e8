"""Answers the system calls that the filter has stopped, in a thread of the keeper."""

import errno
import os
import re
import socket
import traceback
from collections.abc import Callable
from pathlib import Path

from keel._run import processes
from keel._sandbox import seccomp
from keel._sandbox.file_calls import FileCalls
from keel._sandbox.seccomp import Request, Rule
from keel._sandbox.socket_calls import SocketCalls
from keel._sandbox.view import View

_SIGNAL_CALLS = ("kill", "rt_sigqueueinfo", "pidfd_send_signal")


class Broker:
    """Without a ``gateway`` the network is open."""

    def __init__(self, view: View, gateway: socket.socket | None) -> None:
        self._view = view
        self.files = FileCalls(view)
        self.sockets = SocketCalls(view, gateway) if gateway else None
        self.refused_processes: dict[str, None] = {}
        self._handlers: dict[str, Callable[[Request], int | None]] = dict.fromkeys(_SIGNAL_CALLS, self._signal)
        self._handlers |= self.files.handlers
        self._handlers |= self.sockets.handlers if self.sockets else {}

    def rules(self) -> list[Rule]:
        signals = [Rule(name, condition=seccomp.has_any(1)) for name in _SIGNAL_CALLS]
        return [*self.files.rules(), *(self.sockets.rules() if self.sockets else ()), *signals]

    def serve(self, listener: int) -> None:
        for request in seccomp.requests(listener):
            try:
                error = self._handlers[request.call](request)
            except Exception as failure:  # The caller waits, so it gets an answer whatever has happened.
                if not isinstance(failure, OSError | ValueError | OverflowError):
                    traceback.print_exc()
                error = getattr(failure, "errno", None) or errno.EFAULT if self._view.needs_the_broker else None
            seccomp.answer(listener, request, error)

    def _signal(self, request: Request) -> int | None:
        """A launcher's `pkill -f train.py` must not end the user's real training."""
        target = request.integer(0)
        if request.call == "pidfd_send_signal":
            found = re.search(r"^Pid:\s*(\d+)", Path(f"/proc/{request.thread}/fdinfo/{target}").read_text(), re.M)
            target = int(found[1] if found else os.readlink(f"/proc/{request.thread}/fd/{target}").split("/")[-1])
        members = {os.getpid(), *processes.descendants(os.getpid())}
        if target > 0:
            is_own = target in members or not os.path.exists(f"/proc/{target}")
        else:
            is_own = target == 0 or (target != -1 and -target in map(processes.group_of, members))
        if is_own:
            return None
        self.refused_processes[f"process {abs(target)}"] = None
        return errno.EPERM
