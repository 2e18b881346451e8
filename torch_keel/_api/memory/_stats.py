"""The device allocator's statistics. Names and keys are those of ``torch.cuda``."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch

from torch_keel import _C
from torch_keel._api._devices import DeviceLike, index_of
from torch_keel._api._rebinding import with_globals


def _items(nested: dict[str, Any], prefix: str) -> Iterator[tuple[str, int]]:
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from _items(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def flatten(nested: dict[str, Any]) -> OrderedDict[str, int]:
    return OrderedDict(sorted(_items(nested, "")))


def memory_stats_as_nested_dict(device: DeviceLike = None) -> dict[str, Any]:
    """The statistics of :func:`memory_stats`, nested."""
    return _C.memory_stats(index_of(device))


def memory_stats(device: DeviceLike = None) -> OrderedDict[str, int]:
    """The allocator's statistics, under keys such as ``allocated_bytes.all.peak``."""
    return flatten(memory_stats_as_nested_dict(device))


def _total(device: DeviceLike, name: str, field: str) -> int:
    return int(memory_stats_as_nested_dict(device)[name]["all"][field])


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors occupy."""
    return _total(device, "allocated_bytes", "current")


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The peak of :func:`memory_allocated`."""
    return _total(device, "allocated_bytes", "peak")


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes that the allocator holds from the driver."""
    return _total(device, "reserved_bytes", "current")


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The peak of :func:`memory_reserved`."""
    return _total(device, "reserved_bytes", "peak")


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Sets every peak to its current value."""
    torch.accelerator.reset_peak_memory_stats(index_of(device))


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    """Zeroes the ``allocated`` and ``freed`` sums and the ``num_*`` counts."""
    torch.accelerator.reset_accumulated_memory_stats(index_of(device))


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """A device's free and total bytes, as its driver sees them."""
    return torch.accelerator.get_memory_info(index_of(device))


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """The statistics as a table."""
    draw = with_globals(
        torch.cuda.memory_summary, memory_stats=memory_stats, _get_device_index=lambda device, **_: device
    )
    return str(draw(index_of(device), abbreviated)).replace("CUDA", "Keel").replace("cudaMalloc", "allocation")
