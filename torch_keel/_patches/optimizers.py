"""Sends the usual step of four optimizers to a kernel library's functions, one call for each parameter."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from keel._patching import patch
from torch_keel import _C
from torch_keel._profile import DEVICE_TYPE

# Each takes the arguments of PyTorch's foreach form. It gives the operator, each parameter's state and step counter,
# and the operator's other arguments, in which a `...` stands for the step.
_Call = tuple[str, Sequence[Sequence[Tensor | None]], Sequence[Tensor], tuple[Any, ...]]


def _sgd(velocities: list[Tensor | None], *, lr: float, momentum: float, **rest: Any) -> _Call | None:
    if momentum and any(each is None for each in velocities):
        return None  # The first step makes them.
    return "sgd", [velocities], [], (lr, momentum, rest["dampening"], rest["weight_decay"], rest["nesterov"])


def _adam(*lists: list[Tensor], decoupled_weight_decay: bool, **rest: Any) -> _Call:
    numbers = [rest[name] for name in ("lr", "beta1", "beta2", "eps", "weight_decay")]
    return "adamw" if decoupled_weight_decay else "adam", lists[:3], lists[3], (*numbers, ..., rest["amsgrad"])


def _rmsprop(*lists: list[Tensor], **rest: Any) -> _Call:
    names = ("lr", "alpha", "eps", "weight_decay", "momentum", "centered")
    return "rmsprop", lists[:3], lists[3], tuple(rest[name] for name in names)


def _adadelta(*lists: list[Tensor], **rest: Any) -> _Call:
    return "adadelta", lists[:2], lists[2], tuple(rest[name] for name in ("lr", "rho", "eps", "weight_decay"))


def _is_usual(tensors: list[Tensor], options: dict[str, Any]) -> bool:
    """DIOPI takes most rates as float32, which would spoil a float64 model."""
    unusual = ("maximize", "capturable", "differentiable", "has_complex", "has_sparse_grad")
    return (
        not torch.compiler.is_compiling()
        and not any(isinstance(each, Tensor) for each in options.values())
        and not any(map(options.get, unusual))
        and all(type(each) in (Tensor, torch.nn.Parameter) for each in tensors)
        and all(each.device.type == DEVICE_TYPE and each.dtype != torch.float64 for each in tensors)
    )


def _routed(original: Callable[..., None], describe: Callable[..., _Call | None], routes: set[str]) -> Any:
    @functools.wraps(original)
    def step(parameters: list[Tensor], gradients: list[Tensor], *lists: Any, **options: Any) -> None:
        call = describe(*lists, **options) if _is_usual(parameters + gradients, options) else None
        if call is None or call[0] not in routes or not all(count.is_cpu for count in call[2]):
            original(parameters, gradients, *lists, **options)
            return
        name, states, counts, numbers = call
        for count in counts:
            count += 1
        for index, pair in enumerate(zip(parameters, gradients, strict=True)):
            state = [each[index] if each else None for each in states]
            getattr(torch.ops._keel, name)(
                *pair, *state, *(int(counts[index]) if each is ... else each for each in numbers)
            )
        torch.autograd.graph.increment_version(parameters)

    return step


def register() -> None:
    kernels = _C.describe_kernels()
    if kernels is None or DEVICE_TYPE == "cuda":
        return
    describers: dict[str, Callable[..., _Call | None]] = {
        "sgd": _sgd,
        "adam": _adam,
        "rmsprop": _rmsprop,
        "adadelta": _adadelta,
    }
    for name, describe in describers.items():
        route = functools.partial(_routed, describe=describe, routes=set(kernels["functions"]))
        patch.wrap(importlib.import_module(f"torch.optim.{name}"), f"_multi_tensor_{name}", route)
