"""Gets the device past Hugging Face libraries that check its name against a fixed list.

Each change is made only to a library that the program imports, and alters nothing for other devices.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

import torch


def _extend_kernels(kernels: Any) -> None:
    # Transformers calls this library in from_pretrained(), train() and eval(). Past the check it does the right thing:
    # it finds no kernel for Keel, and keeps PyTorch's.
    home: Any = sys.modules.get(getattr(getattr(kernels, "kernelize", None), "__module__", ""))
    if check := getattr(home, "_validate_device_type", None):
        home._validate_device_type = lambda device_type: None if device_type == "keel" else check(device_type)


def _extend_safetensors(module: Any) -> None:
    original: Any = getattr(module, "safe_open", None)

    def safe_open(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
        if str(device).partition(":")[0] == "keel":
            device = torch.empty(0, device=device).device.index  # It takes a bare index to mean the accelerator.
        return original(filename, framework, device, **options)

    if original is not None:
        module.safe_open = safe_open


_EXTENSIONS: dict[str, Callable[[Any], None]] = {"kernels": _extend_kernels, "safetensors.torch": _extend_safetensors}


def admit_keel() -> None:
    """Takes effect for each library now, or when the program imports it."""
    for name in _EXTENSIONS.keys() & sys.modules.keys():
        _EXTENSIONS[name](sys.modules[name])
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _EXTENSIONS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(spec.loader.name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _EXTENSIONS[self.name](module)
