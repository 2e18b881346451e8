"""Which devices there are, and which is current."""

from dataclasses import dataclass
from typing import Any

import torch

from torch_keel import _C
from torch_keel._profile import DEVICE_TYPE

DeviceLike = torch.device | str | int | None


def index_of(device: DeviceLike) -> int:
    """The index of an existing device. Where none is given, the current one's."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != DEVICE_TYPE:
            raise ValueError(f"Expected a {DEVICE_TYPE} device, but got: {device}")
        device = device.index
    if device is None:
        return _C.current_device()
    if not isinstance(device, int):
        raise TypeError(f"Expected a torch.device, a string or an index, but got: {device!r}")
    if not 0 <= device < device_count():
        raise RuntimeError(
            f"Keel error: invalid device ordinal {device}: the device count is {device_count()}. "
            "`keel run --devices N` or KEEL_DEVICES sets the number."
        )
    return device


def is_available() -> bool:
    """Whether the driver has a device."""
    return device_count() > 0


def device_count() -> int:
    """The number of devices."""
    return _C.device_count()


def init() -> None:
    """Opens the devices, as their first use would. A child forked after that cannot use them."""
    _C.initialize()


def is_initialized() -> bool:
    """Whether the devices are open and usable in this process."""
    return _C.is_initialized() and not _C.is_forked()


def current_device() -> int:
    """The index of this thread's current device."""
    return _C.current_device()


def _is_negative(device: DeviceLike) -> bool:
    return isinstance(device, int) and device < 0


def set_device(device: DeviceLike) -> None:
    """Makes a device current for this thread. A negative index does nothing."""
    if not _is_negative(device):
        _C.set_device(index_of(device))


class device:
    """Makes a device current inside a ``with`` block. ``None`` or a negative index does nothing."""

    def __init__(self, device: DeviceLike) -> None:
        self.idx = -1 if device is None or _is_negative(device) else index_of(device)
        self._previous: list[int] = []

    def __enter__(self) -> None:
        self._previous.append(current_device() if self.idx >= 0 else -1)
        set_device(self.idx)

    def __exit__(self, *exc_info: object) -> None:
        set_device(self._previous.pop())


class device_of(device):
    """Makes a tensor's or storage's device current inside a ``with`` block, if it is a keel device."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj.device if obj.device.type == DEVICE_TYPE else None)


def synchronize(device: DeviceLike = None) -> None:
    """Waits for every stream of a device, and raises the error of a kernel that failed on one."""
    torch.accelerator.synchronize(index_of(device))


@dataclass(frozen=True)
class _DeviceProperties:
    name: str
    total_memory: int


def get_device_properties(device: DeviceLike = None) -> _DeviceProperties:
    """A device's ``name`` and ``total_memory``."""
    return _DeviceProperties(**_C.describe_device(index_of(device)))


def get_device_name(device: DeviceLike = None) -> str:
    """A device's name."""
    return get_device_properties(device).name


def can_device_access_peer(device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether two different devices can copy directly between each other, which any two can."""
    return index_of(device) != index_of(peer_device)
