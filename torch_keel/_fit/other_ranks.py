"""``--ranks``: gets what only another rank can tell, by playing that rank in a process of its own.

That process runs the same command, unseen and uncounted. It stops at each thing that it tells, until more is wanted.
"""

import contextlib
import multiprocessing
import os
import pickle
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Hashable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from keel._options import DEVICE_SHARES
from keel._run import launcher, run_files

_LISTENER = "_KEEL_LISTENER"  # It has the rank that this process tells, the connection's descriptor, and its parent.
_SECONDS_TO_WAIT = 600

_folder = os.getcwd()
_listener = [int(word) for word in os.environ.pop(_LISTENER, "").split()]
_connection = Connection(_listener[1]) if _listener and _listener[2] == os.getppid() else None


class _Source:
    def __init__(self, rank: int, environment: dict[str, str]) -> None:
        self._told: defaultdict[Hashable, deque[Any]] = defaultdict(deque)
        self._connection, theirs = multiprocessing.Pipe()
        own = {
            _LISTENER: f"{environment['RANK']} {theirs.fileno()} {os.getpid()}",
            run_files.NOTES: "",
            DEVICE_SHARES: "",
        }
        own |= launcher.variables_of(rank, int(environment["WORLD_SIZE"]), int(environment["LOCAL_WORLD_SIZE"]))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, *sys.orig_argv[1:]],
                env=environment | own,
                cwd=_folder,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def next_on(self, topic: Hashable) -> list[Any] | None:
        with contextlib.suppress(EOFError, OSError):
            while not self._told[topic]:
                self._connection.send_bytes(b"")
                if not self._connection.poll(_SECONDS_TO_WAIT):
                    self.stop()
                told, values = pickle.loads(self._connection.recv_bytes())
                self._told[told].append(values)
        return self._told[topic].popleft() if self._told[topic] else None

    def stop(self) -> None:
        if not self._connection.closed:
            self._connection.close()
            # Any rank that it has asked in turn ends when its own connection closes.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, 9)
            self._process.wait()


_sources: dict[int, _Source] = {}


def _environment_at_start() -> dict[str, str] | None:
    """Returns None if running this process's command again would not play a rank."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    environment = dict(entry.partition("=")[::2] for entry in entries if entry)
    is_a_program = multiprocessing.parent_process() is None and "ipykernel" not in sys.modules
    return environment if is_a_program and launcher.ALONE in environment else None


def ask(rank: int, topic: Hashable) -> list[Any] | None:
    """Returns the next thing that the rank tells on the topic, or None. Only lower ranks are asked, so none loops."""
    if rank not in _sources:
        environment = _environment_at_start()
        if environment is None or rank >= int(environment["RANK"]):
            return None
        _sources[rank] = _Source(rank, environment)
    return _sources[rank].next_on(topic)


def is_heard_by(ranks: list[int]) -> bool:
    return _connection is not None and _listener[0] in ranks


def tell(topic: Hashable, values: list[Any] | None) -> None:
    assert _connection is not None
    try:
        _connection.recv_bytes()
        _connection.send_bytes(pickle.dumps((topic, values)))
    except (EOFError, OSError):
        stop()
        os._exit(0)


def stop() -> None:
    for source in _sources.values():
        source.stop()
