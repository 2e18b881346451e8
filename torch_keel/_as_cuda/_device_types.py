"""PyTorch's Python code that keeps a device type as a string, to compare it with a tensor's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from _keel_boot.imports import after_import

# module: [(the attribute path of a function, its parameter)]
_TAKE_A_DEVICE_TYPE = {
    "torch.amp": [
        ("autocast.__init__", "device_type"),
        ("GradScaler.__init__", "device"),
        ("custom_fwd", "device_type"),
        ("custom_bwd", "device_type"),
    ],
    "torch.autograd.profiler": [("profile.__init__", "use_device")],
    "torch.distributed.device_mesh": [("DeviceMesh.__init__", "device_type")],
}


def _translating(function: Callable[..., Any], parameter: str) -> Callable[..., Any]:
    signature = inspect.signature(function)
    position = list(signature.parameters).index(parameter)
    default = signature.parameters[parameter].default

    @functools.wraps(function)
    def translated(*args: Any, **kwargs: Any) -> Any:
        if len(args) > position:
            if args[position] == "cuda":
                args = (*args[:position], "keel", *args[position + 1 :])
        elif kwargs.get(parameter, default) == "cuda":
            kwargs[parameter] = "keel"
        return function(*args, **kwargs)

    return translated


def _translate_module(module: Any) -> None:
    for path, parameter in _TAKE_A_DEVICE_TYPE[module.__name__]:
        *owners, name = path.split(".")
        owner = functools.reduce(getattr, owners, module)
        setattr(owner, name, _translating(getattr(owner, name), parameter))


def _default_autocast_to_keel() -> None:
    is_enabled, set_enabled = torch.is_autocast_enabled, torch.set_autocast_enabled
    vars(torch).update(
        is_autocast_enabled=lambda device_type="keel": is_enabled(device_type),
        set_autocast_enabled=lambda *args: set_enabled(*args) if len(args) == 2 else set_enabled("keel", *args),
        get_autocast_gpu_dtype=lambda: torch.get_autocast_dtype("keel"),
        set_autocast_gpu_dtype=lambda dtype: torch.set_autocast_dtype("keel", dtype),
    )


def install() -> None:
    for name in _TAKE_A_DEVICE_TYPE:
        after_import(name, _translate_module)
    _default_autocast_to_keel()
