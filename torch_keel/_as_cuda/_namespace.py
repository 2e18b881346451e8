"""Fills ``torch.cuda`` from ``torch.keel``, and answers the questions that only CUDA has."""

import itertools
import os
import uuid
from dataclasses import dataclass
from typing import Any

import torch

from torch_keel import _keel
from torch_keel._as_cuda._devices import called_by_pytorch
from torch_keel._keel._devices import DeviceLike, index_of

# The oldest capability with bfloat16, so that programs take their usual path and no newer chip's special one.
_CAPABILITY = (8, 0)
_CYCLES_PER_SECOND = 1e9

_PRIVATE_MEMORY_NAMES = ("_dump_snapshot", "_record_memory_history", "_set_allocator_settings", "_snapshot")


@dataclass(frozen=True)
class _DeviceProperties:
    name: str
    total_memory: int
    uuid: uuid.UUID
    major: int = _CAPABILITY[0]
    minor: int = _CAPABILITY[1]
    multi_processor_count: int = len(os.sched_getaffinity(0))
    max_threads_per_multi_processor: int = 2048
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0


def get_device_properties(device: DeviceLike = None) -> _DeviceProperties:
    true = _keel.get_device_properties(device)
    return _DeviceProperties(true.name, true.total_memory, uuid.UUID(int=index_of(device)))


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    index_of(device)
    return _CAPABILITY


def is_available() -> bool:
    return _keel.is_available() and not called_by_pytorch()


def _sleep(cycles: int) -> None:
    _keel.sleep(cycles / _CYCLES_PER_SECOND)


class _Nvtx:
    """No NVIDIA tool can be listening, and then CUDA's own calls do nothing either."""

    def __init__(self) -> None:
        self._depth = 0
        self._ids = itertools.count()

    def rangePushA(self, message: str) -> int:
        self._depth += 1
        return self._depth - 1

    def rangePop(self) -> int:
        self._depth -= 1
        return self._depth

    def rangeStartA(self, message: str) -> int:
        return next(self._ids)

    def rangeEnd(self, range_id: int) -> None:
        pass

    def markA(self, message: str) -> None:
        pass


def _names_of(module: Any, *private: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in (*module.__all__, *private)}


def install() -> None:
    cuda: Any = torch.cuda
    vars(cuda).update({name: value for name, value in _names_of(_keel).items() if name not in _keel._SUBMODULES})
    vars(cuda.memory).update(_names_of(_keel.memory, *_PRIVATE_MEMORY_NAMES))
    vars(cuda.random).update(_names_of(_keel.random))
    vars(cuda.streams).update(Stream=_keel.Stream, Event=_keel.Event)
    for module in (cuda, cuda.graphs):
        vars(module).update(_names_of(_keel.graphs), CUDAGraph=_keel.Graph)
        vars(module).update(is_current_stream_capturing=_keel.is_current_stream_capturing)
    vars(cuda.amp).update(_names_of(_keel.amp))
    vars(cuda.amp.autocast_mode).update(autocast=_keel.amp.autocast)
    vars(cuda.amp.grad_scaler).update(GradScaler=_keel.amp.GradScaler)
    vars(cuda.nvtx).update(_nvtx=_Nvtx())
    vars(cuda).update(
        is_available=is_available,
        get_device_properties=get_device_properties,
        get_device_capability=get_device_capability,
        get_arch_list=lambda: ["sm_{}{}".format(*_CAPABILITY)],
        is_tf32_supported=lambda: False,
        ipc_collect=lambda: None,  # Nothing is ever shared between processes, so there is nothing to collect.
        _sleep=_sleep,
    )
    setattr(_keel.Stream, "cuda_stream", property(lambda self: self.stream_id))  # noqa: B010
