"""``torch.npu``: the names of ``torch.keel``, with torch_npu's own on top."""

from collections.abc import Callable
from typing import Any

import torch

from torch_keel import _api

from .._refusals import refusal
from . import aclnn, amp, graphs, memory, random, streams, utils
from ._config import *  # noqa: F403
from ._devices import *  # noqa: F403
from ._legacy import TENSOR_TYPES
from .graphs import NPUGraph
from .memory import MemPool, NPUPluggableAllocator, change_current_allocator, memory_summary
from .streams import Event, ExternalStream, Stream, StreamContext, current_stream, default_stream, npurt, stream
from .utils import _get_device_index, get_sync_debug_mode, is_bf16_supported, set_device, set_sync_debug_mode

__all__ = [
    "Event",
    "ExternalStream",
    "MemPool",
    "NPUGraph",
    "NPUPluggableAllocator",
    "Stream",
    "StreamContext",
    "_get_device_index",
    "aclnn",
    "amp",
    "change_current_allocator",
    "current_stream",
    "default_stream",
    "get_sync_debug_mode",
    "graphs",
    "is_bf16_supported",
    "memory",
    "memory_summary",
    "npurt",
    "random",
    "set_device",
    "set_sync_debug_mode",
    "stream",
    "streams",
    "utils",
]

# Asking for the generators would count the devices, before a script has chosen which are visible.
globals().update({name: getattr(_api, name) for name in _api.__all__ if name not in (*globals(), "default_generators")})
globals().update(TENSOR_TYPES)

_is_in_bad_fork = _api._is_in_bad_fork
_lazy_init = _api.init

_CANNS = """
    ExternalEvent SyncLaunchStream check_uce_in_memory clear_npu_overflow_flag finalize_dump get_npu_overflow_flag
    graph_task_group_begin graph_task_group_end graph_task_update_begin graph_task_update_end init_dump restart_device
    set_aoe set_dump stop_device stress_detect super_kernel_scope_begin super_kernel_scope_end
"""
globals().update({name: refusal(f"torch.npu.{name}") for name in _CANNS.split()})


def _lazy_call(cb: Callable[[], object]) -> None:
    """torch_npu defers the call until first use. Here starting the device is cheap, so it is made at once."""
    cb()


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, *[torch.bfloat16] * is_bf16_supported(), torch.float32]


def is_autocast_enabled() -> bool:
    return torch.is_autocast_enabled("npu")


def set_autocast_enabled(enable: bool) -> None:
    torch.set_autocast_enabled("npu", enable)


def get_autocast_dtype() -> torch.dtype:
    return torch.get_autocast_dtype("npu")


def set_autocast_dtype(dtype: torch.dtype) -> None:
    torch.set_autocast_dtype("npu", dtype)


def __getattr__(name: str) -> Any:
    if name in ("default_generators", "_initialized"):
        return getattr(_api, name)
    raise AttributeError(f"module 'torch_npu.npu' has no attribute {name!r}")
