"""``--npu``: gives this run, and nothing outside it, what an Ascend machine has: ``torch_npu`` and CANN's folder."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType

VARIABLE = "_KEEL_AS_NPU"
MODEL_VARIABLE = "_KEEL_NPU_MODEL"

_TOOLKIT = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_ascend")
_COMMANDS = os.path.join(_TOOLKIT, "bin")


class _Finder:
    """Finds each of some modules at its file in torch_keel's folder."""

    def __init__(self, **files: str) -> None:
        self._files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        home = importlib.util.find_spec("torch_keel") if name in self._files else None
        if home is None or home.origin is None:
            return None
        file = os.path.join(os.path.dirname(home.origin), self._files[name])
        return importlib.util.spec_from_file_location(name, file)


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
        os.environ["PATH"] = os.pathsep.join([_COMMANDS, *_other_commands()])


def abandon() -> None:
    """Undoes ``choose()``, for a run with a GPU that a run with an NPU has started."""
    if os.environ.pop(VARIABLE, None):
        os.environ.pop(MODEL_VARIABLE, None)
        os.environ["PATH"] = os.pathsep.join(_other_commands())
        if os.environ.get("ASCEND_HOME_PATH") == _TOOLKIT:
            del os.environ["ASCEND_HOME_PATH"]


def provide() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Finder)]
    if is_chosen():
        sys.meta_path.insert(0, _Finder(torch_npu="_torch_npu/__init__.py", torchair="_torchair/__init__.py"))
        # The program may well have a module of its own with so short a name.
        sys.meta_path.append(_Finder(acl="_acl.py"))


def _other_commands() -> list[str]:
    return [folder for folder in os.get_exec_path() if folder != _COMMANDS]
