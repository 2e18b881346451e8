import contextlib
import functools
import os
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from .. import npu
from .._tensors import npu_format_cast

_Test = Callable[..., Any]


def _skip_unless(holds: Callable[[], bool], reason: str) -> Callable[[_Test], _Test]:
    """The condition is checked when the test runs, so that importing a file touches no device."""

    def decorate(test: _Test) -> _Test:
        @functools.wraps(test)
        def run(*args: Any, **kwargs: Any) -> Any:
            if not holds():
                raise unittest.SkipTest(reason)
            return test(*args, **kwargs)

        return run

    return decorate


def SupportedDevices(supported_devices: Sequence[str]) -> Callable[[_Test], _Test]:
    return _skip_unless(lambda: npu.get_device_name(0)[:10] in supported_devices, f"it is for {supported_devices}")


def SkipIfNotGteCANNVersion(base_version: str, module: str = "CANN") -> Callable[[_Test], _Test]:
    return _skip_unless(
        lambda: npu.utils._is_gte_cann_version(base_version, module), f"it needs {module} {base_version}"
    )


def get_npu_device() -> str:
    return f"npu:{os.environ.get('SET_NPU_DEVICE', 0)}"


def set_npu_device() -> str:
    npu.set_device(get_npu_device())
    return get_npu_device()


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        yield


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: Any = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The same random values on the CPU and the NPU. ``item`` is a NumPy type, a format and a shape."""
    dtype, npu_format, shape = item[:3]
    on_cpu = torch.from_numpy(np.random.uniform(minValue, maxValue, shape).astype(dtype))
    return on_cpu, npu_format_cast(on_cpu.to(device or get_npu_device()), npu_format)
