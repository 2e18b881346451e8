"""``torch.keel``: the counterpart of ``torch.cuda``, name for name."""

import torch

from torch_keel import _C
from torch_keel._keel import amp, graphs, memory, random, sanitizer, streams
from torch_keel._keel._devices import (
    can_device_access_peer,
    current_device,
    device,
    device_count,
    device_of,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_initialized,
    set_device,
    synchronize,
)
from torch_keel._keel._launches import launch_stats
from torch_keel._keel.amp import get_amp_supported_dtype, is_bf16_supported
from torch_keel._keel.graphs import *  # noqa: F403
from torch_keel._keel.memory import *  # noqa: F403
from torch_keel._keel.random import *  # noqa: F403
from torch_keel._keel.streams import *  # noqa: F403

_SUBMODULES = ("amp", "graphs", "memory", "random", "sanitizer", "streams")

OutOfMemoryError = torch.OutOfMemoryError

# PyTorch asks this before it seeds the devices.
_is_in_bad_fork = _C.is_forked


def __getattr__(name: str) -> bool:
    # Activation checkpointing saves the devices' random state only if this is true.
    if name == "_initialized":
        return is_initialized()
    raise AttributeError(f"module 'torch.keel' has no attribute '{name}'")


__all__ = [
    "OutOfMemoryError",
    "amp",
    "can_device_access_peer",
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "launch_stats",
    "sanitizer",
    "set_device",
    "synchronize",
]
__all__ += graphs.__all__
__all__ += memory.__all__
__all__ += random.__all__
__all__ += streams.__all__
