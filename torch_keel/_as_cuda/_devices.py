"""What devices, tensors and checkpoints say about themselves."""

import sys
from typing import Any

import torch

from torch_keel import _C, _keel


def called_by_pytorch() -> bool:
    """Whether the caller's caller is PyTorch's code or Keel's."""
    try:
        module = sys._getframe(2).f_globals.get("__name__")
    except ValueError:
        return False
    return isinstance(module, str) and module.partition(".")[0] in ("torch", "torch_keel")


class _BothNames(str):
    """Reads and hashes as "cuda", and also equals "keel", so PyTorch accepts it back from the program."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str(other) in ("cuda", "keel")

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("cuda",)

    def __deepcopy__(self, memo: object) -> str:
        return self


_CUDA = _BothNames("cuda")
_true_type = vars(torch.device)["type"].__get__


def _type(self: torch.device) -> str:
    name: str = _true_type(self)
    return _CUDA if name == "keel" and not called_by_pytorch() else name


def _is_cuda(self: Any) -> bool:
    return _true_type(self.device) == "keel" and not called_by_pytorch()


def _cuda(
    self: torch.Tensor,
    device: Any = None,
    non_blocking: bool = False,
    memory_format: torch.memory_format = torch.preserve_format,
) -> torch.Tensor:
    device = torch.device("keel" if device is None else device)
    if device.type != "keel":
        raise RuntimeError("Invalid device, must be cuda device")
    return self.to(device, non_blocking=non_blocking, memory_format=memory_format)


def _rename_devices() -> None:
    true_str, true_repr, true_reduce = torch.device.__str__, torch.device.__repr__, torch.device.__reduce__

    def reduce(self: torch.device) -> tuple[Any, ...]:
        kind, (name, *index) = true_reduce(self)
        return kind, (name.replace("keel", "cuda"), *index)

    for name, value in {
        "type": property(_type),
        "__str__": lambda self: true_str(self).replace("keel", "cuda"),
        "__repr__": lambda self: true_repr(self).replace("keel", "cuda"),
        "__reduce__": reduce,
    }.items():
        _C.set_builtin_attribute(torch.device, name, value)


def _tag(storage: Any) -> str | None:
    return str(storage.device) if storage.device.type == "keel" else None


def _restore(storage: Any, location: str) -> Any:
    if location.partition(":")[0] != "cuda":
        return None
    index = torch.device(location).index or 0
    if index >= _keel.device_count():
        raise RuntimeError(
            f"Attempting to deserialize object on CUDA device {index} but torch.cuda.device_count() is "
            f"{_keel.device_count()}. Use torch.load with map_location, or `keel run --devices {index + 1}`."
        )
    return storage.to(device=torch.device("keel", index))


def install() -> None:
    _rename_devices()
    for kind in (torch.Tensor, torch.UntypedStorage, torch.TypedStorage):
        setattr(kind, "is_cuda", property(_is_cuda))  # noqa: B010
    setattr(torch.nn.utils.rnn.PackedSequence, "is_cuda", property(lambda self: self.data.is_keel))  # noqa: B010
    setattr(torch.Tensor, "cuda", _cuda)  # noqa: B010
    # Ahead of CUDA's own entry. Checkpoints say "cuda", so they move between Keel and a GPU both ways.
    torch.serialization.register_package(19, _tag, _restore)
