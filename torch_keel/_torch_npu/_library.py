"""``torch.ops.npu``. As in torch_npu, ``torch_npu.NAME`` is the operator ``torch.ops.npu.NAME``."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from ._refusals import refusal

_library = torch.library.Library("npu", "FRAGMENT")


class _Namespace(torch._ops._OpNamespace):
    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if is_an_operators_name(name):
                return refusal(f"torch.ops.npu.{name}")
            raise


torch.ops.npu.__class__ = _Namespace


def is_an_operators_name(name: str) -> bool:
    return name.lstrip("_").startswith("npu_")


def define(name: str, schema: str, function: Callable[..., Any]) -> None:
    """The function is made of PyTorch's operators, which give it gradients and let a compiler trace it."""
    _library.define(name + schema)
    _library.impl(name, function, "CompositeImplicitAutograd")


def operator(function: Callable[..., Any]) -> Callable[..., Any]:
    """Defines an operator with the function's name and signature, and returns it."""
    define(function.__name__, torch.library.infer_schema(function, mutates_args=()), function)
    return getattr(torch.ops.npu, function.__name__)  # type: ignore[no-any-return]


def require_npu(name: str, *tensors: Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and tensor.device.type not in ("npu", "meta"):
            raise RuntimeError(f"{name} expects all tensors to be on an npu, but one is on {tensor.device}")


def require(name: str, conditions: Mapping[str, object]) -> None:
    """Raises the first text whose condition is false."""
    for text, holds in conditions.items():
        if not holds:
            raise RuntimeError(f"{name}: {text}")
