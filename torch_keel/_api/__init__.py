"""``torch.keel``: the counterpart of ``torch.cuda``, name for name."""

import torch

from torch_keel import _C
from torch_keel._api import amp, graphs, memory, random, sanitizer, streams
from torch_keel._api._devices import (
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
from torch_keel._api._launches import launch_stats
from torch_keel._api.amp import get_amp_supported_dtype, is_bf16_supported
from torch_keel._api.graphs import *  # noqa: F403
from torch_keel._api.memory import *  # noqa: F403
from torch_keel._api.random import (
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from torch_keel._api.streams import *  # noqa: F403

_SUBMODULES = ("amp", "graphs", "memory", "random", "sanitizer", "streams")

OutOfMemoryError = torch.OutOfMemoryError

# PyTorch asks this before it seeds the devices.
_is_in_bad_fork = _C.is_forked


def _share_classes(stream_class: type, event_class: type) -> None:
    """Adopts torch.cuda's or torch.npu's classes, so that streams and events pass freely between the modules."""
    for names in (globals(), vars(streams)):
        names.update(Stream=stream_class, Event=event_class)


def __getattr__(name: str) -> object:
    if name == "default_generators":
        return random.default_generators
    # Activation checkpointing saves the devices' random state only if this is true.
    if name == "_initialized":
        return is_initialized()
    raise AttributeError(f"module 'torch.keel' has no attribute '{name}'")


__all__ = [
    "OutOfMemoryError",
    "amp",
    "can_device_access_peer",
    "current_device",
    "default_generators",  # noqa: F405
    "device",
    "device_count",
    "device_of",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "launch_stats",
    "manual_seed",
    "manual_seed_all",
    "sanitizer",
    "seed",
    "seed_all",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "synchronize",
]
__all__ += graphs.__all__
__all__ += memory.__all__
__all__ += streams.__all__
