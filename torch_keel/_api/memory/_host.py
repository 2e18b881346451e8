"""The pinned allocator's statistics and cache."""

from collections import OrderedDict
from typing import Any

from torch_keel import _C
from torch_keel._api.memory._stats import flatten


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    """The statistics of :func:`host_memory_stats`, nested."""
    return _C.host_memory_stats()


def host_memory_stats() -> OrderedDict[str, int]:
    """The pinned allocator's statistics, under the keys of ``torch.cuda.host_memory_stats``."""
    return flatten(host_memory_stats_as_nested_dict())


def reset_peak_host_memory_stats() -> None:
    """Sets every peak to its current value, and clears the timers' extremes."""
    _C.reset_peak_host_memory_stats()


def reset_accumulated_host_memory_stats() -> None:
    """Zeroes the sums and counts."""
    _C.reset_accumulated_host_memory_stats()


def host_empty_cache() -> None:
    """Gives back the pinned memory that is idle. It does not wait for copies, whose blocks stay."""
    _C.host_empty_cache()
