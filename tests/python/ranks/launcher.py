"""Starts the ranks of a job."""

import contextlib
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from support import environment_with

PRELUDE = """
import datetime, os, signal, sys, time, pytest, torch, torch_keel
import torch.distributed as dist, torch.distributed._symmetric_memory as symm_mem
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
def init(backend="keel", seconds=120):
    timeout = datetime.timedelta(seconds=seconds)
    dist.init_process_group(backend, os.environ["STORE"], rank=rank, world_size=size, timeout=timeout)
"""


def run_ranks(arguments, size, *, statuses=None, machine_of=lambda rank: [], **environment):
    """Checks their exit statuses. `machine_of` gives a prefix for a rank's command."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        common = {"WORLD_SIZE": str(size), "STORE": f"file://{folder}/store", "OMP_NUM_THREADS": "1", **environment}
        logs = [Path(folder, f"rank{rank}") for rank in range(size)]
        processes = []
        for rank, log in enumerate(logs):
            process = subprocess.Popen(
                [*machine_of(rank), sys.executable, *arguments],
                env=environment_with(RANK=str(rank), **common),
                stdout=stack.enter_context(log.open("w")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(process.kill)
            processes.append(process)
        with contextlib.suppress(subprocess.TimeoutExpired):
            for process in processes:
                process.wait(300)
        outputs = [log.read_text() for log in logs]
        assert [process.returncode for process in processes] == (statuses or [0] * size), "\n".join(outputs)
        return outputs


def run_code(code, size, **options):
    return run_ranks(["-c", PRELUDE + textwrap.dedent(code)], size, **options)


def run_cases(names, size, *flags, **options):
    """Runs files of tests on every rank, in step, with the sanitizer on."""
    files = [Path(__file__).with_name(name) for name in names]
    pytest = ["-m", "pytest", "-qx", "--tb=short", "--noconftest", "-p", "no:cacheprovider", "--keel"]
    return run_ranks([*pytest, *flags, *files], size, **options)
