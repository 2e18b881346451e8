"""``--gpu``: gives this run, and nothing outside it, the library and the command by which programs find GPUs."""

import os
import sys
from typing import TYPE_CHECKING

from keel import _nvidia
from keel._run import search_paths

if TYPE_CHECKING:
    from keel._gpus import Gpu

_VARIABLE = "_KEEL_NVML"  # src/nvidia/nvml.cpp reads it.
_COMMANDS = os.path.join(os.path.dirname(_nvidia.__file__), "bin")


def is_chosen() -> bool:
    return _VARIABLE in os.environ


def choose(model: "Gpu") -> None:
    import ctypes

    cuda = 1000 * _nvidia.CUDA_VERSION[0] + 10 * _nvidia.CUDA_VERSION[1]
    numbers = (model.total_memory, model.major, model.minor, model.clock_mhz, model.memory_clock_mhz, cuda)
    os.environ[_VARIABLE] = " ".join([*map(str, numbers), _nvidia.DRIVER_VERSION, model.name])
    if os.environ.get("KEEL_DRIVER", "").strip() != "cuda":  # A real GPU has its own.
        os.environ["_KEEL_PYTHON"] = sys.executable
        search_paths.put_first("PATH", _COMMANDS)
        search_paths.put_first("LD_LIBRARY_PATH", _libraries())
        # The loader has read its path already, but it knows a loaded library by its name.
        ctypes.CDLL(os.path.join(_libraries(), "libnvidia-ml.so.1"))


def abandon() -> None:
    """Undoes ``choose()``, for a run without a GPU that a run with one has started."""
    if os.environ.pop(_VARIABLE, None):
        search_paths.take_out("PATH", _COMMANDS)
        search_paths.take_out("LD_LIBRARY_PATH", _libraries())


def _libraries() -> str:
    from keel._package import native_folder  # Most processes of a run do not need its imports.

    return str(native_folder() / "nvidia")
