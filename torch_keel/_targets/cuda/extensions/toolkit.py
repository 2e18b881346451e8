"""Finds NVIDIA's compiler, headers and libraries, in a toolkit or in the wheels from PyPI."""

import importlib.util
import os
import shutil
from pathlib import Path

from keel._package import native_folder

KEELS_LIBRARIES = native_folder() / "nvidia" / "cuda"

HOW_TO_INSTALL = (
    "NVIDIA's compiler needs no GPU: pip install ninja 'cuda-toolkit[nvcc,cccl,cudart,curand,nvrtc]==13.0.*'"
)


def wheels() -> list[Path]:
    """CUDA 13's wheels share one folder, and each of CUDA 12's has its own."""
    spec = importlib.util.find_spec("nvidia")
    return [
        each for root in (spec and spec.submodule_search_locations) or () for each in sorted(Path(root).glob("cu*"))
    ]


def _folders() -> list[Path]:
    named = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    nvcc = shutil.which("nvcc")
    beside_nvcc = [Path(nvcc).parents[1], Path(nvcc).resolve().parents[1]] if nvcc else []
    return [*(Path(each) for each in named if each), *beside_nvcc, Path("/usr/local/cuda"), *wheels()]


def home() -> Path | None:
    """PyTorch takes the folder above nvcc, which is wrong if that is a wrapper. NVRTC needs only the headers."""
    with_headers = [
        each
        for each in _folders()
        if any(any(each.glob(f"{folder}/cuda_runtime.h")) for folder in ("include", "targets/*/include"))
    ]
    return min(with_headers, key=lambda each: not (each / "bin" / "nvcc").exists(), default=None)


def links() -> Path:
    """NVIDIA's wheels lack the names that a linker looks for. These lead to the compiler's own CUDA, not PyTorch's."""
    folder = home()
    has_12 = folder is not None and any(folder.glob("lib*/libcudart.so.12"))
    return KEELS_LIBRARIES / "link" / ("12" if has_12 else "13")


def library(name: str) -> Path | None:
    """Returns the file for a name that the loader has not found. Keel has those of the driver and of PyTorch."""
    places = [KEELS_LIBRARIES, *(folder / part for folder in _folders() for part in ("lib64", "lib"))]
    return next((each for place in places for each in sorted(place.glob(f"{name}*"))), None)
