"""``--npu``: gives this run, and nothing outside it, the variables and the folder of CANN."""

import importlib.util
import os
import sys

from keel._run import search_paths

VARIABLE = "_KEEL_AS_NPU"
MODEL_VARIABLE = "_KEEL_NPU_MODEL"

_TOOLKIT = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_ascend")
_COMMANDS = os.path.join(_TOOLKIT, "bin")


def is_chosen() -> bool:
    return VARIABLE in os.environ


def choose(model: str | None) -> None:
    if not is_chosen() and (installed := importlib.util.find_spec("torch_npu")):
        place = installed.origin or next(iter(installed.submodule_search_locations or ()), "")
        print(f"keel: torch_npu is Keel's own in this run, and not the one at {place}", file=sys.stderr)
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # PyTorch would look for that one's entry point in ours.
    os.environ[VARIABLE] = "1"
    if model:
        os.environ[MODEL_VARIABLE] = model
    os.environ.setdefault("ASCEND_HOME_PATH", _TOOLKIT)
    if os.environ.get("KEEL_DRIVER", "").strip() != "ascend":  # A real NPU has its own npu-smi.
        os.environ["_KEEL_PYTHON"] = sys.executable
        search_paths.put_first("PATH", _COMMANDS)


def abandon() -> None:
    """Undoes ``choose()``, for a run with a GPU that a run with an NPU has started."""
    if os.environ.pop(VARIABLE, None):
        os.environ.pop(MODEL_VARIABLE, None)
        search_paths.take_out("PATH", _COMMANDS)
        if os.environ.get("ASCEND_HOME_PATH") == _TOOLKIT:
            del os.environ["ASCEND_HOME_PATH"]
