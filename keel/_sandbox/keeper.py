"""The process that builds a sandbox, starts the program in it, and stays beside it until its last process has gone."""

import contextlib
import json
import os
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from keel._run import early_end, inheritance, offline, processes, run_files
from keel._sandbox import linux, seccomp, socket_calls
from keel._sandbox.broker import Broker
from keel._sandbox.outcome import Outcome, changes_among, is_bytecode
from keel._sandbox.scratch import Scratch
from keel._sandbox.view import View

_ABANDONED = signal.SIGRTMIN + 2
_AWAITED = {signal.SIGCHLD, _ABANDONED, early_end.NOW, early_end.WHEN_IDLE}
_SECONDS_TO_LEAVE = 2
_IDLE_SECONDS = 3


def send(channel: socket.socket, message: dict[str, Any], descriptor: int | None = None) -> None:
    rights = [] if descriptor is None else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor.to_bytes(4, "little"))]
    channel.sendmsg([json.dumps(message).encode()], rights, socket_calls.UNFILTERED)


def receive(channel: socket.socket) -> tuple[dict[str, Any], int | None]:
    """Raises the error that the other side has met."""
    data, descriptors, _, _ = socket.recv_fds(channel, 1 << 16, 1)
    message = json.loads(data or b'{"error": "its process has died"}')
    if "error" in message:
        raise OSError(message["error"])
    return message, next(iter(descriptors), None)


def run(make_view: Callable[[], View], scratch: Scratch, first: socket.socket, *, network: bool) -> View:
    """Returns in the program's process alone. ``first`` leads to the run's first process."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        view = make_view()
        gateway = None if network else socket.create_server(("127.0.0.1", 0))
        # Where the loopback is shared, the secret keeps other users from the gateway.
        base = f"http://127.0.0.1:{gateway.getsockname()[1]}/{os.urandom(8).hex()}" if gateway else None
        broker = Broker(view, gateway)
        linux.adopt_orphans()
        processes.signal_at_parents_death(_ABANDONED)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if (program := os.fork()) == 0:
            for unneeded in filter(None, (ours, first, gateway)):
                unneeded.close()
            _confine(view, broker, scratch, theirs, base)
            return view
        theirs.close()
        # Out of the program's group, this process outlives a `kill -9` of the job.
        os.setpgid(0, 0)
        if (listener := receive(ours)[1]) is not None:
            if view.needs_the_broker:
                open(f"/proc/{program}/mem", "rb").close()
            threading.Thread(target=broker.serve, args=(listener,), daemon=True).start()
        send(first, {"program": program, "gateway": base, "root": view.root}, gateway.fileno() if gateway else None)
        send(ours, {})
    except OSError as error:
        _give_up(first, error)
    os._exit(_keep(program, view, broker if listener is not None else None))


def _give_up(channel: socket.socket, error: OSError) -> NoReturn:
    with contextlib.suppress(OSError):
        send(channel, {"error": error.strerror or str(error)})
    os._exit(1)


def _confine(view: View, broker: Broker, scratch: Scratch, keeper: socket.socket, gateway: str | None) -> None:
    before = dict(os.environ)
    try:
        view.enter()
        # The run's files are reached through a process's /proc, and those outside are out of reach from here.
        held = run_files.own_descriptors()
        holder = processes.start_helper(lambda: os.read(scratch.lifeline, 1), keeping=[scratch.lifeline, *held])
        run_files.reach_through(holder)
        for descriptor in held:
            os.close(descriptor)
        scratch.let_go()
        os.environ.update(offline.variables(gateway) if gateway else {})
        os.environ[early_end.VARIABLE] = str(os.getppid())
        inheritance.publish(also=[name for name, value in os.environ.items() if before.get(name) != value])
        listener = None
        try:
            listener = seccomp.install(broker.rules())
        except OSError:
            if view.needs_the_broker:
                raise
        send(keeper, {}, listener)
        receive(keeper)
    except OSError as error:
        _give_up(keeper, error)
    keeper.close()
    if listener is not None:
        os.close(listener)


def _keep(program: int, view: View, broker: Broker | None) -> int:
    try:
        status = _wait_for(program)
        stragglers = _stragglers() if status is not None else []
        _kill_all()
        view.clean_up()
        outcome = Outcome(status=status or 0, stragglers=stragglers)
        if broker:
            outcome.changes = changes_among(broker.files.touched, view)
            outcome.refused_files = [path for path in broker.files.refused if not is_bytecode(path)]
            outcome.refused_peers = [*(broker.sockets.refused if broker.sockets else ()), *broker.refused_processes]
        elif "/" in view.writable:
            outcome.changes = {}
        run_files.reach_through(os.getpid())
        outcome.leave()
    except BaseException:  # This process must not return into the first one's code.
        traceback.print_exc()
        return 1
    return 0


def _wait_for(program: int) -> int | None:
    """Returns the program's exit status, or None if the run ends before the program does."""
    watches_idleness, ticks = False, -1
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                return os.waitstatus_to_exitcode(ended[1])
        received = signal.sigtimedwait(_AWAITED, _IDLE_SECONDS)
        if received and received.si_signo in (_ABANDONED, early_end.NOW):
            return None
        if received:
            watches_idleness |= received.si_signo == early_end.WHEN_IDLE
        elif watches_idleness:
            before, ticks = ticks, sum(map(processes.ticks_of, processes.descendants(os.getpid())))
            if 0 <= ticks - before <= _IDLE_SECONDS:  # That is a hundredth of a core, which polling takes.
                return None


def _stragglers() -> list[str]:
    """The programs that go on in the background with PyTorch. Helpers get a moment to notice their parent's end."""
    deadline = time.monotonic() + _SECONDS_TO_LEAVE
    while (pythons := list(filter(_is_a_program, processes.descendants(os.getpid())))) and time.monotonic() < deadline:
        time.sleep(0.01)
    return [processes.command_of(pid) for pid in pythons if b"/libtorch_python.so" in processes.maps_of(pid)]


def _is_a_program(pid: int) -> bool:
    return not processes.is_helper(pid) and b"python" in processes.maps_of(pid)


def _kill_all() -> None:
    """Each round reaps one at least, and a child that was forked meanwhile is found in the next."""
    with contextlib.suppress(ChildProcessError):
        while True:
            for pid in processes.descendants(os.getpid()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
