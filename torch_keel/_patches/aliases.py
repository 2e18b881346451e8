"""Gives the device a second name."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from keel._patching import patch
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
        patch.wrap(owner, name, functools.partial(_translating, parameter=parameter, alias=alias))


def _restore(alias: str, storage: Any, location: str) -> Any:
    if location.partition(":")[0] != alias:
        return None
    return torch.serialization.default_restore_location(storage, location.replace(alias, DEVICE_TYPE))


def add(alias: str) -> None:
    """The alias works in device strings and checkpoints, and in methods such as ``Tensor.cuda()`` and ``is_cuda``."""
    _C.add_device_alias(alias)
    holders = (torch.Tensor, torch.UntypedStorage, torch.TypedStorage, torch.nn.utils.rnn.PackedSequence)
    for kind in holders:
        patch.replace(kind, **{f"is_{alias}": property(lambda self: getattr(self, f"is_{DEVICE_TYPE}"))})
    for owner in (*holders, torch.nn.Module):
        patch.replace(owner, **{alias: lambda self, *args, **kwargs: getattr(self, DEVICE_TYPE)(*args, **kwargs)})
    restore_storages_of(alias)
    for name in _TAKE_A_DEVICE_TYPE:
        patch.on_import(name, functools.partial(_translate_module, alias))


def restore_storages_of(alias: str) -> None:
    torch.serialization.register_package(19, lambda storage: None, functools.partial(_restore, alias))
