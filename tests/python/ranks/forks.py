"""Runs a function on several ranks, each a fork of this process. That must never use the device itself."""

import datetime
import os
import pickle
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import torch
import torch.distributed as dist

from torch_keel import _C

_LONGEST_SECONDS = 300


class Job:
    """`function` gets the rank. A rank leaves as soon as it has returned."""

    def __init__(self, function, size, *, backend="nccl", bound=False, device_of=lambda rank: rank):
        self._folder = tempfile.TemporaryDirectory()
        self._files = [Path(self._folder.name, str(rank)) for rank in range(size)]
        self._processes = []
        for rank, file in enumerate(self._files):
            if process := os.fork():
                self._processes.append(process)
                continue
            try:
                signal.alarm(_LONGEST_SECONDS)
                sys.stderr = file.with_suffix(".log").open("w", buffering=1)
                os.dup2(sys.stderr.fileno(), 2)
                torch.set_num_threads(1)
                torch.accelerator.set_device_index(device_of(rank))
                dist.init_process_group(
                    backend,
                    f"file://{self._folder.name}/store",
                    datetime.timedelta(hours=1),
                    size,
                    rank,
                    device_id=torch.device("cuda", rank) if bound else None,
                )
                file.write_bytes(pickle.dumps(function(rank)))
                _C.note_exit_status(0)  # The signal below only skips the shutdown.
            except BaseException:
                traceback.print_exc()
            finally:
                os.kill(os.getpid(), signal.SIGKILL)

    def results(self):
        """What each rank returned. `log` is then what they all printed."""
        with self._folder:
            for process in self._processes:
                os.waitpid(process, 0)
            self.log = "".join(file.with_suffix(".log").read_text() for file in self._files)
            assert all(file.exists() and file.stat().st_size for file in self._files), self.log
            return [pickle.loads(file.read_bytes()) for file in self._files]


def on_ranks(size, **options):
    """Makes a test of a function of the rank."""

    def decorate(function):
        def test():
            def checked(rank):
                function(rank)
                torch.accelerator.synchronize()
                assert not torch.keel.sanitizer.reports()

            Job(checked, size, **options).results()

        return test

    return decorate
