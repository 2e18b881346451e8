"""Tells the census which blocks are parameters, and the gradients that DDP keeps from the start."""

import functools
import gc
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn
from torch._C._distributed_c10d import Reducer
from torch.nn.modules import module as modules
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from keel._patching import patch
from torch_keel import _C

# These are the values of memory::Census::Use.
_PARAMETERS, _GRADIENTS = 0, 1


def label_parameters(tensors: Iterable[torch.Tensor | None]) -> None:
    for tensor in tensors:
        if type(tensor) in (torch.Tensor, nn.Parameter):
            _C.label(tensor, _PARAMETERS)  # type: ignore[arg-type]
        elif is_traceable_wrapper_subclass(tensor):
            parts = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
            label_parameters(part for part in parts if isinstance(part, torch.Tensor))
        elif isinstance(tensor, nn.Parameter) and not nn.parameter.is_lazy(tensor):
            _C.label(tensor, _PARAMETERS)


def label_what_is_left() -> None:
    """Labels the parameters that belong to no module and no optimizer, and the gradients that Megatron keeps."""
    parameters = [each for each in gc.get_objects() if type(each) is nn.Parameter]
    label_parameters(parameters)
    for each in parameters:
        if type(gradient := getattr(each, "main_grad", None)) is torch.Tensor:
            _C.label(gradient, _GRADIENTS)


def _on_registration(module: nn.Module, name: str, tensor: torch.Tensor | None) -> None:
    if not torch.compiler.is_compiling():
        label_parameters([tensor])


def _labelling(move: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(move)
    def moved(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        try:
            return move(self, *args, **kwargs)
        finally:
            label_parameters([*self._parameters.values(), *self._buffers.values()])

    return moved


def _allocating_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def allocate(*args: Any, **kwargs: Any) -> Any:
        _C.set_use(_GRADIENTS)
        try:
            return function(*args, **kwargs)
        finally:
            _C.set_use(None)

    return allocate


def install() -> None:
    modules.register_module_parameter_registration_hook(_on_registration)
    modules.register_module_buffer_registration_hook(_on_registration)
    patch.wrap(nn.Module, "_apply", _labelling)
    for name in ("__init__", "_rebuild_buckets"):
        patch.wrap(Reducer, name, _allocating_gradients)
