"""Makes Keel the process's accelerator."""

import importlib
import os
import sys
import threading
import warnings
from pathlib import Path

import torch

import torch_keel as _package
from keel._gpus import chosen_gpu
from keel._package import native_folder


def activate() -> None:
    folder = _release_folder()
    _package.__path__.append(str(folder))
    from torch_keel import _C

    setting_warnings = _C.activate(str(folder.parent), str(folder), threading.main_thread().ident or 0, chosen_gpu())

    from keel._boot import notes
    from torch_keel import _api
    from torch_keel._integrations import compiler, distributed, meta, notebooks, optimizers, places
    from torch_keel._profile import DEVICE_TYPE

    _publish_api()
    for integration in (places, meta, compiler, distributed, optimizers):
        integration.register()
    importlib.import_module(f"torch_keel._personas.{DEVICE_TYPE}").install()
    if _C.describe_settings()["sanitize"]:
        _api.sanitizer._start()
    notebooks.register()
    if notes.WANTS_ANSWERS in os.environ:
        importlib.import_module("torch_keel._fit").install()
    distributed.leave_at_exit()
    for warning in setting_warnings:
        warnings.warn(warning, stacklevel=3)


def _publish_api() -> None:
    api = vars(torch)["keel"] = sys.modules["torch.keel"] = sys.modules["torch_keel._api"]
    for name in api._SUBMODULES:
        sys.modules[f"torch.keel.{name}"] = getattr(api, name)
    # Pickles name its classes by this path too.
    for name in [name for name in sys.modules if name.startswith(api.__name__)]:
        sys.modules[name.replace("._api", "._keel")] = sys.modules[name]


def _release_folder() -> Path:
    """The extension's. PyTorch's CPU and CUDA builds differ only after the "+", and have one C++ interface."""
    built = {folder.name.removeprefix("torch-"): folder for folder in native_folder().glob("torch-*")}
    if folder := built.get(torch.__version__.partition("+")[0]):
        return folder
    if not (releases := sorted(built)):
        raise ImportError(f"Keel's compiled extension is missing from {native_folder()}. Install Keel again.")
    raise ImportError(
        f"Keel was built against PyTorch {', '.join(releases)}, but PyTorch {torch.__version__} is installed, and "
        "PyTorch's C++ interface changes with every release. Rebuild Keel with `pip install --no-cache-dir "
        f"--force-reinstall --no-deps <Keel's source>`, or run `pip install torch=={releases[-1]}`."
    )
