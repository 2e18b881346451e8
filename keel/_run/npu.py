"""``--npu``: makes ``torch_npu`` a name of Keel's own package, in this process alone."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType

NAME = "Ascend910B3"
VARIABLE = "_KEEL_AS_NPU"


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        home = importlib.util.find_spec("torch_keel") if name == "torch_npu" else None
        if home is None or home.origin is None:
            return None
        folder = os.path.join(os.path.dirname(home.origin), "_torch_npu")
        return importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))


def is_chosen() -> bool:
    return VARIABLE in os.environ


def choose() -> None:
    if not is_chosen() and (installed := importlib.util.find_spec("torch_npu")):
        place = installed.origin or next(iter(installed.submodule_search_locations or ()), "")
        print(f"keel: torch_npu is Keel's own in this run, and not the one at {place}", file=sys.stderr)
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # PyTorch would look for that one's entry point in ours.
    os.environ[VARIABLE] = "1"


def provide() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Finder)]
    if is_chosen():
        sys.meta_path.insert(0, _Finder())
