import re

from keel._ascend import CANN_VERSION, DRIVER_VERSION
from torch_keel import _C, _api
from torch_keel._api._devices import DeviceLike, current_device, device, device_of, index_of, synchronize
from torch_keel._api.streams import set_stream

from ._devices import MODEL
from .streams import StreamContext, current_stream, default_stream, stream

__all__ = [
    "StreamContext",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_of",
    "get_cann_version",
    "get_soc_version",
    "get_sync_debug_mode",
    "is_bf16_supported",
    "is_support_inf_nan",
    "set_device",
    "set_stream",
    "set_sync_debug_mode",
    "stream",
    "synchronize",
]

_MODES = ("default", "warn", "error")


def set_device(device: DeviceLike) -> None:
    """It counts as first use, so the settings are read here."""
    _api.init()
    _api.set_device(device)


def get_cann_version(module: str = "CANN") -> str:
    """Returns the oldest release that has every feature which Keel offers."""
    return DRIVER_VERSION if module == "DRIVER" else CANN_VERSION


def _order_of(version: str) -> tuple[float, ...]:
    """A candidate such as 8.3.RC1 comes before 8.3.0."""
    major, minor, kind, number = re.findall(r"(\d+)\.(\d+)\.?([A-Za-z]*)(\d*)", version)[0]
    return int(major), int(minor), not kind, int(number or 0)


def _is_gte_cann_version(version: str, module: str = "CANN") -> bool:
    return _order_of(get_cann_version(module)) >= _order_of(version)


def get_soc_version() -> int:
    return MODEL.soc_version


def is_support_inf_nan() -> bool:
    return not MODEL.is_310p


def is_bf16_supported(including_emulation: bool = False) -> bool:
    return not MODEL.is_310p


def _get_device_index(device: DeviceLike, optional: bool = False, allow_cpu: bool = False) -> int:
    if isinstance(device, int):
        return device
    return -1 if allow_cpu and str(device) == "cpu" else index_of(device)


def get_sync_debug_mode() -> int:
    return _C.sync_debug_mode()


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Has operators that wait for the device warn, or raise."""
    mode = _MODES.index(debug_mode) if debug_mode in _MODES else debug_mode
    if isinstance(mode, str):
        raise RuntimeError("invalid value of debug_mode, expected one of `default`, `warn`, `error`")
    if mode not in range(len(_MODES)):
        raise RuntimeError("invalid value of debug_mode, expected one of 0,1,2")
    _C.set_sync_debug_mode(mode)
