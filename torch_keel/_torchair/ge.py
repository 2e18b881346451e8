"""The names that converters for CANN's graph engine need in order to be defined."""

from typing import Any

import torch_npu  # type: ignore[import-not-found]


class Tensor:
    """Converters name this in their annotations."""


class TensorSpec:
    """Converters name this in their annotations."""


class _Names:
    def __getattr__(self, name: str) -> str:
        if not name.startswith("DT_"):
            raise AttributeError(name)
        return name


DataType = _Names()


def __getattr__(name: str) -> Any:
    return torch_npu._refusals.refusal_by_name("torchair.ge", name)
