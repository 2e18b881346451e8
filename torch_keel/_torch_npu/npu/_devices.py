"""What the devices say of themselves."""

import os
import re
import uuid
import warnings
from dataclasses import dataclass

from keel._npus import all_npus
from torch_keel import _C
from torch_keel._api import _devices
from torch_keel._api._devices import DeviceLike, index_of
from torch_keel._profile import NPU

__all__ = [
    "can_device_access_peer",
    "current_blas_handle",
    "device_count",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "ipc_collect",
    "is_available",
    "utilization",
]

MODEL = NPU or all_npus()[0]


@dataclass(frozen=True)
class _NPUDeviceProperties:
    name: str
    total_memory: int
    uuid: uuid.UUID
    cube_core_num: int = MODEL.cube_cores
    vector_core_num: int = MODEL.vector_cores
    L2_cache_size: int = MODEL.l2_mib << 20

    # CUDA's fields are there, and empty.
    major = minor = is_multi_gpu_board = is_integrated = warp_size = gcnArchName = None
    max_threads_per_multi_processor = regs_per_multiprocessor = None

    @property
    def multi_processor_count(self) -> int:
        return self.vector_core_num


def device_count() -> int:
    """Until first use it follows ASCEND_RT_VISIBLE_DEVICES."""
    return len(_C.visible_devices())


def is_available() -> bool:
    return device_count() > 0


def get_device_properties(device: DeviceLike = None) -> _NPUDeviceProperties:
    index = index_of(device)
    own = _devices.get_device_properties(index)
    name = MODEL.name if _C.describe_driver()["name"] == "host" else own.name
    return _NPUDeviceProperties(name, own.total_memory, uuid.UUID(_C.uuid_of_device(_C.visible_devices()[index])))


def get_device_name(device: DeviceLike = None) -> str:
    """Tests ask this as they are imported, so it opens no device."""
    if _C.describe_driver()["name"] != "host" or (device not in (None, 0) and index_of(device)):
        return get_device_properties(device).name
    return MODEL.name


def get_device_capability(device: object = None) -> tuple[int, int] | None:
    """An NPU has none, so it is whatever TORCH_NPU_DEVICE_CAPABILITY says."""
    if found := re.fullmatch(r"(\d+)\.(\d+)", os.environ.get("TORCH_NPU_DEVICE_CAPABILITY", "")):
        return int(found[1]), int(found[2])
    warnings.warn("An NPU has no capability. Set TORCH_NPU_DEVICE_CAPABILITY to one such as 8.0.", stacklevel=2)
    return None


def can_device_access_peer(device_id: DeviceLike, peer_device_id: DeviceLike) -> bool:
    for kind, index in (("device", device_id), ("peer device", peer_device_id)):
        if isinstance(index, int) and index not in range(device_count()):
            raise AssertionError(f"Invalid {kind} id {index}")
    return _devices.can_device_access_peer(device_id, peer_device_id)


def utilization(device: DeviceLike = None) -> int:
    return 100 * _C.is_busy(index_of(device))


def current_blas_handle() -> None:
    """Returns None, as torch_npu does."""


def ipc_collect() -> None:
    """No tensor is shared with another process, so there is nothing to collect."""
