"""DeepSpeed's optimizers on the CPU, which would touch all of a dry run's large tensors from their own C++."""

import functools
from types import ModuleType
from typing import Any

import torch

from keel._patching import patch
from keel._run import notes
from torch_keel import _C

_BUILDERS = {
    "adam.cpu_adam": "CPUAdamBuilder",
    "adagrad.cpu_adagrad": "CPUAdagradBuilder",
    "lion.cpu_lion": "CPULionBuilder",
}


class _SkippedExtension:
    """It stands for the builder and for what that loads. Whatever a step writes becomes unknown."""

    def load(self) -> "_SkippedExtension":
        notes.leave("stand_in", name="DeepSpeed's optimizer on the CPU")
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _skip


def _skip(*arguments: Any) -> int:
    for each in arguments:
        if isinstance(each, torch.Tensor):
            _C.forget(each)
    return 0


def _replace(builder: str, module: ModuleType) -> None:
    patch.replace(module, **{builder: _SkippedExtension})


def install() -> None:
    for module, builder in _BUILDERS.items():
        patch.on_import(f"deepspeed.ops.{module}", functools.partial(_replace, builder))
