"""``torch.cuda.FloatTensor`` and its kin."""

from typing import Any

import torch

_KINDS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")


class _TensorType(type):
    on_cpu: Any
    dtype: torch.dtype

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        device = "keel" if device is None else device
        if len(args) == 1 and isinstance(args[0], torch.Tensor):
            return args[0].to(device, cls.dtype)
        if all(isinstance(size, int | torch.Size) for size in args):
            return torch.empty(*args or (0,), dtype=cls.dtype, device=device)
        return torch.Tensor.to(cls.on_cpu(*args), device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.Tensor) and instance.device.type == "keel" and instance.dtype == cls.dtype


def _make_type(kind: str) -> _TensorType:
    on_cpu = getattr(torch, f"{kind}Tensor")
    members = {"__module__": "torch.cuda", "on_cpu": on_cpu, "dtype": on_cpu.dtype, "is_cuda": True}
    return _TensorType(f"{kind}Tensor", (), members)


_TYPES = {f"torch.cuda.{kind}Tensor": _make_type(kind) for kind in _KINDS}
_true_type: Any = torch.Tensor.type
_true_set_default: Any = torch.set_default_tensor_type


def _type(self: torch.Tensor, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    if dtype is None:
        return _true_type(self).replace(".keel.", ".cuda.")
    kind = _TYPES.get(dtype, dtype)
    if not isinstance(kind, _TensorType):
        return _true_type(self, dtype, non_blocking, **kwargs)
    return self.to(self.device if self.device.type == "keel" else "keel", kind.dtype, non_blocking, **kwargs)


def _set_default_tensor_type(kind: Any, /) -> None:
    kind = _TYPES.get(kind, kind)
    on_device = isinstance(kind, _TensorType)
    _true_set_default(kind.on_cpu if on_device else kind)
    torch.set_default_device("keel" if on_device else None)


def install() -> None:
    vars(torch.cuda).update({kind.__name__: kind for kind in _TYPES.values()})
    vars(torch).update(set_default_tensor_type=_set_default_tensor_type)
    setattr(torch.Tensor, "type", _type)  # noqa: B010
