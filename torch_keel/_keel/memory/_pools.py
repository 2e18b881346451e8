"""Private memory pools."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from torch_keel import _C
from torch_keel._keel._devices import DeviceLike, current_device, index_of
from torch_keel._keel.memory._history import memory_snapshot


class MemPool:
    """Memory of the current device that only allocations inside :func:`use_mem_pool` draw on.

    ``use_on_oom`` lets other allocations take its free blocks before they fail; ``no_split`` hands blocks out whole.
    ``empty_cache`` releases its memory only once the pool has been deleted.
    """

    def __init__(self, allocator: object = None, use_on_oom: bool = False, no_split: bool = False) -> None:
        if allocator is not None:
            raise NotImplementedError("A Keel memory pool takes its memory from the driver, not a custom allocator")
        self._number = _C.new_pool_id()
        self._device = current_device()
        self._options = (use_on_oom, no_split)
        _C.use_pool(self._device, self._number, *self._options)
        weakref.finalize(self, _C.drop_pool, self._device, self._number)

    @property
    def id(self) -> tuple[int, int]:
        return 0, self._number

    def use_count(self) -> int:
        """One for this object, and one for each :func:`use_mem_pool` block that is open."""
        return _C.pool_uses(self._device, self._number)

    def snapshot(self, include_traces: bool = True) -> list[dict[str, Any]]:
        """The pool's segments."""
        return memory_snapshot(self.id, include_traces)


class _OpenPools(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int, list[int]] = {}


_open = _OpenPools()


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: DeviceLike = None) -> Iterator[None]:
    """Sends this thread's allocations on a device to the pool. The innermost block wins."""
    index = index_of(device)
    numbers = _open.by_device.setdefault(index, [0])
    if pool._number in numbers:
        raise RuntimeError(f"use_mem_pool: already allocating to pool {pool.id}")
    _C.use_pool(index, pool._number, *pool._options)
    numbers.append(pool._number)
    _C.set_current_pool(index, pool._number)
    try:
        yield
    finally:
        numbers.remove(pool._number)
        _C.set_current_pool(index, numbers[-1])
        _C.drop_pool(index, pool._number)
