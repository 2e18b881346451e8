"""Gives the device a second name."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from keel._boot.imports import after_import
from torch_keel import _C
from torch_keel._profile import DEVICE_TYPE

# These keep a device type as a string, where the rest of PyTorch parses it. module: [(function, parameter)]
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


def _translating(function: Callable[..., Any], parameter: str, alias: str) -> Callable[..., Any]:
    position = list(inspect.signature(function).parameters).index(parameter)

    @functools.wraps(function)
    def translated(*args: Any, **kwargs: Any) -> Any:
        if len(args) > position and args[position] == alias:
            args = (*args[:position], DEVICE_TYPE, *args[position + 1 :])
        elif kwargs.get(parameter) == alias:
            kwargs[parameter] = DEVICE_TYPE
        return function(*args, **kwargs)

    return translated


def _translate_module(alias: str, module: Any) -> None:
    for path, parameter in _TAKE_A_DEVICE_TYPE[module.__name__]:
        *owners, name = path.split(".")
        owner = functools.reduce(getattr, owners, module)
        setattr(owner, name, _translating(getattr(owner, name), parameter, alias))


def _restore(alias: str, storage: Any, location: str) -> Any:
    if location.partition(":")[0] != alias:
        return None
    return torch.serialization.default_restore_location(storage, location.replace(alias, DEVICE_TYPE))


def add(alias: str) -> None:
    """In device strings and checkpoints, and in methods such as ``Tensor.cuda()`` and ``is_cuda``."""
    _C.add_device_alias(alias)
    holders = (torch.Tensor, torch.UntypedStorage, torch.TypedStorage, torch.nn.utils.rnn.PackedSequence)
    for kind in holders:
        setattr(kind, f"is_{alias}", property(lambda self: getattr(self, f"is_{DEVICE_TYPE}")))
    for owner in (*holders, torch.nn.Module):
        setattr(owner, alias, lambda self, *args, **kwargs: getattr(self, DEVICE_TYPE)(*args, **kwargs))
    restore_storages_of(alias)


def restore_storages_of(alias: str) -> None:
    torch.serialization.register_package(19, lambda storage: None, functools.partial(_restore, alias))


def translate_device_types(alias: str) -> None:
    for name in _TAKE_A_DEVICE_TYPE:
        after_import(name, functools.partial(_translate_module, alias))
