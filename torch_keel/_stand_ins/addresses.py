"""Views the memory at an address as a tensor on the current device, as a kernel does."""

from collections.abc import Sequence
from typing import Any

import torch

from torch_keel import _C


def tensor_at(address: int, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]) -> torch.Tensor:
    """The tensor does not own the memory."""
    span = 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    device = torch.device("cuda", _C.current_device())
    storage: Any = torch._C._construct_storage_from_data_pointer(address, device, span * dtype.itemsize)
    return _C.view_storage({"size": shape, "stride": strides, "storage_offset": 0, "dtype": dtype}, storage)
