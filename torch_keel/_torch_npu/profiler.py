"""``torch_npu.profiler``, on PyTorch's profiler. It writes PyTorch's traces, and none of CANN's tables."""

import enum
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.profiler import ProfilerAction, schedule

__all__ = [
    "AiCMetrics",
    "ExportType",
    "ProfilerAction",
    "ProfilerActivity",
    "ProfilerLevel",
    "_ExperimentalConfig",
    "profile",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]

ProfilerActivity = types.SimpleNamespace(
    CPU=torch.profiler.ProfilerActivity.CPU, NPU=torch.profiler.ProfilerActivity.PrivateUse1
)
ProfilerLevel = enum.Enum("ProfilerLevel", "Level0 Level1 Level2 Level_none")
ExportType = enum.Enum("ExportType", "Text Db")
AiCMetrics = enum.Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB ResourceConflictRatio "
    "L2Cache MemoryAccess",
)


class _ExperimentalConfig(types.SimpleNamespace):
    """These options choose the chip's counters, so Keel only stores them."""


class profile(torch.profiler.profile):
    def __init__(self, *, experimental_config: object = None, **options: Any) -> None:
        super().__init__(**options)


def supported_activities() -> set[Any]:
    return set(vars(ProfilerActivity).values())


def tensorboard_trace_handler(
    dir_name: str = "result_dir", worker_name: str | None = None, analyse_flag: bool = True, async_mode: bool = False
) -> Callable[[Any], None]:
    handler: Callable[[Any], None] = torch.profiler.tensorboard_trace_handler(dir_name, worker_name)
    return handler
