"""Hugging Face libraries that go by the device's name.

Each change is made only to a library that the program imports, and alters nothing for other devices.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch

from keel._patching import patch
from torch_keel._profile import DEVICE_TYPE


def _is_hugging_faces(kernels: Any) -> bool:
    """Many programs have a module of their own that is called ``kernels``."""
    return hasattr(kernels, "kernelize") and hasattr(kernels, "LayerRepository")


def _accepting_keel(check: Callable[[str], None]) -> Callable[[str], None]:
    return lambda device_type: None if device_type == "keel" else check(device_type)


def _extend_kernels(kernels: Any) -> None:
    # Transformers calls this library in from_pretrained(), train() and eval(). Past the check it does the right thing:
    # it finds no kernel for Keel, and keeps PyTorch's. Its oldest releases have no such check.
    if _is_hugging_faces(kernels) and hasattr(
        home := sys.modules[kernels.kernelize.__module__], "_validate_device_type"
    ):
        patch.wrap(home, "_validate_device_type", _accepting_keel)


def _opening_on_keel(original: Callable[..., Any]) -> Callable[..., Any]:
    def safe_open(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
        if str(device).partition(":")[0] == "keel":
            device = torch.empty(0, device=device).device.index  # It takes a bare index to mean the accelerator.
        return original(filename, framework, device, **options)

    return safe_open


def admit_keel() -> None:
    patch.on_import("kernels", _extend_kernels)
    patch.on_import("safetensors.torch", lambda module: patch.wrap(module, "safe_open", _opening_on_keel))


def _finding_no_kernels(original: Callable[..., Any]) -> Callable[..., Any]:
    def kernelize(model: Any, *, device: Any = None, **options: Any) -> Any:
        first = next(model.parameters(), None)
        chosen = first.device if device is None and first is not None else device
        return original(model, device="keel" if str(chosen).startswith(DEVICE_TYPE) else device, **options)

    return kernelize


def _keep_pytorchs_layers(kernels: Any) -> None:
    _extend_kernels(kernels)
    if _is_hugging_faces(kernels):
        patch.wrap(kernels, "kernelize", _finding_no_kernels)


def download_no_kernels() -> None:
    """Transformers would replace some layers with a vendor's compiled ones from the Hub in train() and eval()."""
    patch.on_import("kernels", _keep_pytorchs_layers)
