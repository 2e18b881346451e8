"""The interpreter's loads and stores, checked and noted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from torch_keel import _C

_Ranges = NDArray[np.int64]  # Rows of a start and an end.


def _merged(ranges: _Ranges) -> _Ranges:
    ranges = ranges[np.argsort(ranges[:, 0], kind="stable")]
    ends = np.maximum.accumulate(ranges[:, 1])
    firsts = np.flatnonzero(np.concatenate([[True], ranges[1:, 0] > ends[:-1]]))
    return np.stack([ranges[firsts, 0], np.maximum.reduceat(ends, firsts)], axis=1)


class TrackedMemory:
    """Stands in for the interpreter's native module during one kernel."""

    def __init__(self, native: Any, kernel: str, tensors: Sequence[torch.Tensor]) -> None:
        self._native = native
        self._kernel = kernel
        storages = [tensor.untyped_storage() for tensor in tensors]
        self._arguments = [(storage.data_ptr(), storage.data_ptr() + storage.nbytes()) for storage in storages]
        self._touched: dict[bool, list[_Ranges]] = {False: [], True: []}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def load(self, addresses: Any, mask: Any, other: Any, dtype: Any) -> Any:
        self._note(addresses, mask, dtype.itemsize, written=False)
        return self._native.load(addresses, mask, other, dtype)

    def store(self, addresses: Any, values: Any, mask: Any) -> Any:
        self._note(addresses, mask, values.itemsize, written=True)
        return self._native.store(addresses, values, mask)

    def atomic_rmw(self, operation: Any, addresses: Any, values: Any, mask: Any, order: Any) -> Any:
        self._note(addresses, mask, values.itemsize, written=True)
        return self._native.atomic_rmw(operation, addresses, values, mask, order)

    def atomic_cas(self, addresses: Any, expected: Any, values: Any, order: Any) -> Any:
        self._note(addresses, True, values.itemsize, written=True)
        return self._native.atomic_cas(addresses, expected, values, order)

    def ranges(self) -> list[tuple[int, int, bool]]:
        """Returns the accessed ranges, each as an address, a length, and whether it was written."""
        return [
            (start, end - start, written)
            for written, parts in self._touched.items()
            if parts
            for start, end in _merged(np.concatenate(parts)).tolist()
        ]

    def _note(self, addresses: Any, mask: Any, size: int, *, written: bool) -> None:
        starts = addresses[np.broadcast_to(mask, addresses.shape).astype(bool)].astype(np.int64)
        if starts.size:
            ranges = _merged(np.stack([starts, starts + size], axis=1))
            self._check(ranges, written)
            self._touched[written].append(ranges)

    def _check(self, ranges: _Ranges, written: bool) -> None:
        """As on a GPU, an access outside its tensor goes unnoticed as long as some allocation's segment is there."""
        if any(start <= ranges[0, 0] and ranges[-1, 1] <= end for start, end in self._arguments):
            return
        for start, end in ranges.tolist():
            if not (start > 0 and _C.is_mapped(start) and _C.is_mapped(end - 1)):
                raise torch.AcceleratorError(
                    f"CUDA error: an illegal memory access was encountered: the Triton kernel {self._kernel!r} "
                    f"{'writes' if written else 'reads'} {start:#x}, where the device has no memory"
                )
