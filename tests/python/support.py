"""Helpers that many tests share. Importing this must not activate Keel, since folders' conftest files import it."""

import atexit
import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

import pytest
import torch

KEEL = Path(sys.executable).with_name("keel")
ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def slow(*values, **options):
    """Makes parameters that only `make test-all` runs, since they repeat what others of the test check."""
    return pytest.param(*values, marks=pytest.mark.slow, **options)


@contextlib.contextmanager
def blocked(stream=None):
    """Holds a stream for the length of the block, and fails if anything in the block waited for it."""
    from torch_keel import _C

    stream = stream or torch.keel.current_stream()
    gate = _C.Gate()
    gate.hold(stream.device_index, stream.stream_id, 20.0)
    passed = stream.record_event()
    try:
        yield
        assert not passed.query(), "something waited for the blocked stream"
    finally:
        gate.open()


@contextlib.contextmanager
def waits():
    """Gives a counter that is filled, at the end of the block, with the operators that waited in it."""
    counted = Counter()
    before = Counter(torch.keel.launch_stats()["waited_ops"])
    yield counted
    counted.update(Counter(torch.keel.launch_stats()["waited_ops"]) - before)


@contextlib.contextmanager
def as_if_large(enabled=True):
    """Has new plans made as for tensors that are too large to rehearse."""
    from torch_keel import _C

    _C.set_small_budget(not enabled)
    try:
        yield
    finally:
        _C.set_small_budget(True)


def environment_with(**variables):
    """This process's, but with only the given Keel variables."""
    left_out = ("KEEL_", "_KEEL_", "GITHUB_")
    return {name: value for name, value in os.environ.items() if not name.startswith(left_out)} | variables


def run(command, *, status=0, cwd=None, stdin=None, **environment):
    """Runs a command, and checks its exit status."""
    result = subprocess.run(
        command,
        env=environment_with(**environment),
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_python(code, *, prelude="import torch, torch_keel\n", **options):
    return run([sys.executable, "-c", prelude + textwrap.dedent(code)], **options)


@functools.cache
def _fork_server():
    from fidelity.runner import Runner, Target

    runner = Runner(Target(None))
    atexit.register(runner.__exit__)
    return runner


def run_forked(code, *, prelude="import torch, torch_keel\n", status=0, **settings):
    """Does what run_python() does, in a fork of a process that has imported PyTorch. That saves two seconds.

    It cannot test how Python starts or exits, or a variable that is read before Keel is imported.
    """
    with tempfile.TemporaryDirectory() as folder:
        program = write(Path(folder, "program.py"), prelude + textwrap.dedent(code))
        outcome = _fork_server().run(program, seconds=600, environment=settings)
    assert outcome.status == status, outcome.stdout + outcome.stderr
    return outcome


def keel_run(*arguments, **options):
    return run([KEEL, "run", *arguments], **options)


def write(path, code):
    path.write_text(textwrap.dedent(code).lstrip())
    return path


def assert_same(on_device, expected, **tolerances):
    """The tensors are on the device, and have the CPU's values: exactly, unless tolerances are given."""
    assert all(t.is_keel for t in torch.utils._pytree.tree_leaves(on_device) if isinstance(t, torch.Tensor))
    torch.testing.assert_close(
        on_device, expected, check_device=False, equal_nan=True, **(tolerances or {"rtol": 0, "atol": 0})
    )
