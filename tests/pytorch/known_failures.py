"""A pytest plugin for PyTorch's own CUDA tests, which `make test-pytorch` fetches. It changes none of them."""

from pathlib import Path

import pytest
import torch
from torch.testing._internal import common_utils

from fidelity.case import read_causes

FAILURES = read_causes(Path(__file__).with_name("failures.txt"))

# The tests are PyTorch 2.8's, where this decorator could be written without its brackets.
_serial = common_utils.serialTest
common_utils.serialTest = lambda given=True: _serial()(given) if callable(given) else _serial(given)


@pytest.fixture(autouse=True)
def _without_earlier_workspaces():
    """Some tests count every segment, and on a GPU too they would count what cuBLAS keeps for earlier tests."""
    torch._C._cuda_clearCublasWorkspaces()


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.name != "test_memory_snapshot"]  # It downloads a script.
    # PyTorch's runner takes the classes by name. In the file's order, one test's memory limit reaches the next class.
    items.sort(key=lambda item: item.parent.name)
    for item in items:
        if item.name in FAILURES:
            cause = FAILURES[item.name]
            item.add_marker(pytest.mark.xfail(reason=cause, strict=True, run=not cause.startswith("Not run")))
