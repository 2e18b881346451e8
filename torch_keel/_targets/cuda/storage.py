"""The methods of storages, ``torch.cuda.FloatTensor`` and its kin that are compiled for one build or the other."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from keel._patching import patch
from torch_keel import _C

_KINDS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_Base: Any = torch._C.StorageBase


def _new_storage(cls: type, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    if device is None or torch.device(device).type != "cuda" or kwargs:
        return _Base.__new__(cls, *args, device=device, **kwargs)
    # A mode would make a fake tensor, or count an operator that the program did not call.
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        if args and not isinstance(args[0], int):
            return torch.tensor(list(args[0]), dtype=torch.uint8, device=device).untyped_storage()
        return torch.empty(args or 0, dtype=torch.uint8, device=device).untyped_storage()


def _resize(self: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
    if self.device.type == "cuda":
        _C.resize_storage(self, size)
    else:
        _Base.resize_(self, size)
    return self


def _new_tensor(cls: Any, *args: Any, device: Any = None) -> Any:
    if device is not None and torch.device(device).type != "cuda":
        raise RuntimeError(f"legacy constructor expects device type: cuda but device type: {device} was passed")
    return torch.empty(0, dtype=cls.dtype, device="cuda" if device is None else device).new(*args)


def _set_default_tensor_type(native: Callable[[Any], None], kind: Any) -> None:
    on_device = getattr(kind, "is_cuda", False) is True
    native(getattr(torch, kind.__name__) if on_device else kind)
    torch.set_default_device("cuda" if on_device else None)


def install() -> None:
    patch.replace(torch.UntypedStorage, __new__=staticmethod(_new_storage), resize_=_resize)
    for kind in _KINDS:
        patch.replace(getattr(torch.cuda, f"{kind}Tensor"), _C.set_builtin_attribute, __new__=staticmethod(_new_tensor))
    patch.wrap(torch._C, "_set_default_tensor_type", lambda native: functools.partial(_set_default_tensor_type, native))
