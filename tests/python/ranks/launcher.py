"""Starts the ranks of a job."""

import contextlib
import multiprocessing.connection
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from support import environment_with

IS_RANK = "STORE" in os.environ
_LONGEST_SECONDS = 300

PRELUDE = """
import datetime, os, signal, sys, time, pytest, torch, torch_keel
import torch.distributed as dist, torch.distributed._symmetric_memory as symm_mem
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
def init(backend="keel", seconds=120):
    timeout = datetime.timedelta(seconds=seconds)
    dist.init_process_group(backend, os.environ["STORE"], rank=rank, world_size=size, timeout=timeout)
"""


class Launch:
    """Starts Python for each rank. `machine_of` gives a prefix for a rank's command."""

    def __init__(self, arguments, size, *, machine_of=lambda rank: [], stdin_of=lambda rank: None, **environment):
        self._folder = tempfile.TemporaryDirectory()
        common = {"WORLD_SIZE": str(size), "STORE": f"file://{self._folder.name}/store", "OMP_NUM_THREADS": "1"}
        self._logs = [Path(self._folder.name, f"rank{rank}") for rank in range(size)]
        self._processes = []
        for rank, log in enumerate(self._logs):
            with log.open("w") as output:
                command = [*machine_of(rank), sys.executable, *arguments]
                variables = environment_with(RANK=str(rank), **common | environment)
                streams = {"stdin": stdin_of(rank), "stdout": output, "stderr": output}
                self._processes.append(subprocess.Popen(command, env=variables, **streams))

    def finish(self, statuses=None):
        """Waits for the ranks, checks their exit statuses, and gives what each printed."""
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                for process in self._processes:
                    process.wait(_LONGEST_SECONDS)
            found = [process.returncode for process in self._processes]
        finally:
            outputs = self.kill()
        assert found == (statuses or [0] * len(found)), "\n".join(outputs)
        return outputs

    def kill(self):
        for process in self._processes:
            process.kill()
            process.wait()
        with self._folder:
            return [log.read_text() for log in self._logs]


def run_code(code, size, *, statuses=None, **options):
    return Launch(["-c", PRELUDE + textwrap.dedent(code)], size, **options).finish(statuses)


class Ranks:
    """Runs tests on ranks that serve(). They start at the first test, and again after one that failed."""

    def __init__(self, files, size, **options):
        self._arguments = ["-m", "pytest", "-qs", "--tb=short", "-p", "no:cacheprovider", *files]
        self._size, self._options = size, options | {"PYTEST_ADDOPTS": "--every-sample"}
        self._launch = None

    def run(self, test):
        if not self._launch:
            self._start()
        try:
            reports = self._ask(test)
        except BaseException:
            # The others may be waiting for the rank that failed.
            print(*self._launch.kill(), sep="\n")
            self._launch = None
            raise
        if reasons := [text for outcome, text in reports if outcome == "skipped"]:
            pytest.skip(reasons[0])

    def finish(self):
        if self._launch:
            for pipe in self._pipes:
                pipe.close()
            self._launch.finish()

    def _start(self):
        self._pipes, theirs = zip(*(multiprocessing.Pipe() for _ in range(self._size)), strict=True)
        self._launch = Launch(self._arguments, self._size, stdin_of=lambda rank: theirs[rank].fileno(), **self._options)
        for pipe in theirs:
            pipe.close()

    def _ask(self, test):
        for pipe in self._pipes:
            pipe.send(test)
        reports, busy = [], list(self._pipes)
        while busy:
            ready = multiprocessing.connection.wait(busy, _LONGEST_SECONDS)
            assert ready, "the ranks did not finish in time"
            busy.remove(ready[0])
            rank = self._pipes.index(ready[0])
            try:
                reports += ready[0].recv()
            except (EOFError, ConnectionError):
                raise pytest.fail.Exception(f"rank {rank} has ended", pytrace=False) from None
            if failures := [text for outcome, text in reports if outcome == "failed"]:
                pytest.fail(f"On rank {rank}:\n{failures[0]}", pytrace=False)
        return reports


def serve(session):
    """Runs each test that Ranks names on standard input, and sends back its reports."""
    reports = []

    class Recorder:
        def pytest_runtest_logreport(self, report):
            reports.append((report.outcome, report.longreprtext))

    session.config.pluginmanager.register(Recorder())
    items = {item.nodeid: item for item in session.items}
    with multiprocessing.connection.Connection(os.dup(0)) as pipe, contextlib.suppress(EOFError):
        while True:
            item = items[pipe.recv()]
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            pipe.send(reports)
            reports.clear()
