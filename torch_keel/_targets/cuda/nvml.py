"""The NVML queries that ``torch.cuda`` wraps. They need no ``pynvml``, which would look for NVIDIA's driver."""

import os

import torch

from keel._patching import patch
from torch_keel import _C, _api
from torch_keel._api._devices import DeviceLike, index_of


def device_memory_used(device: DeviceLike = None) -> int:
    free, total = _api.mem_get_info(device) if _api.is_initialized() else (0, 0)
    return total - free


def utilization(device: DeviceLike = None) -> int:
    """Returns 100 if a stream has work at this moment, and otherwise 0."""
    return 100 if _api.is_initialized() and _C.is_busy(index_of(device)) else 0


def clock_rate(device: DeviceLike = None) -> int:
    return int(torch.cuda.get_device_properties(device).clock_rate) // 1000


def _without_a_sensor(device: DeviceLike = None) -> int:
    index_of(device)
    return 0


def list_gpu_processes(device: DeviceLike = None) -> str:
    own = f"process {os.getpid():>10d} uses {device_memory_used(device) / (1 << 20):>12.3f} MB GPU memory"
    return (
        f"GPU:{_C.visible_devices()[index_of(device)]}\n{own if _api.is_initialized() else 'no processes are running'}"
    )


def install() -> None:
    patch.replace(torch.cuda.memory, list_gpu_processes=list_gpu_processes)
    patch.replace(
        torch.cuda,
        clock_rate=clock_rate,
        device_memory_used=device_memory_used,
        list_gpu_processes=list_gpu_processes,
        memory_usage=utilization,
        power_draw=_without_a_sensor,
        temperature=_without_a_sensor,
        utilization=utilization,
        _raw_device_count_nvml=_C.installed_devices,
        _raw_device_uuid_nvml=lambda: [f"GPU-{_C.uuid_of_device(slot)}" for slot in range(_C.installed_devices())],
    )
