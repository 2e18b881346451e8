"""Lets Hugging Face models that use the ``kernels`` library run on Keel.

Transformers calls that library in ``from_pretrained``, ``train()`` and ``eval()``, and it raises for a device type
that is not on its list. Past that check it does the right thing: it finds no kernel for Keel and keeps PyTorch's.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any


def admit_keel() -> None:
    """Takes effect now, or when the program imports the library."""
    if "kernels" in sys.modules:
        _extend_check(sys.modules["kernels"])
    else:
        sys.meta_path.insert(0, _AfterImport())


def _extend_check(kernels: ModuleType) -> None:
    home: Any = sys.modules.get(getattr(getattr(kernels, "kernelize", None), "__module__", ""))
    if check := getattr(home, "_validate_device_type", None):
        home._validate_device_type = lambda device_type: None if device_type == "keel" else check(device_type)


class _AfterImport:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "kernels":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _ExtendingLoader(spec.loader.name, spec.loader.path)
        return spec


class _ExtendingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _extend_check(module)
