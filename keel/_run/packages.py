"""The Python packages that exist only in a run. Their code is in torch_keel's folder."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from keel._run import gpu, npu

FLASH_ATTN_VERSION = "2.8.4"


class _Finder:
    """Finds each of some modules at its file. ``releases`` gives some of them a distribution's name and version."""

    def __init__(self, files: dict[str, str], releases: dict[str, tuple[str, str]] | None = None) -> None:
        self._files, self._releases = files, releases or {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        home = importlib.util.find_spec("torch_keel") if name in self._files else None
        if home is None or home.origin is None:
            return None
        file = os.path.join(os.path.dirname(home.origin), self._files[name])
        return importlib.util.spec_from_file_location(name, file)

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        wanted = (getattr(context, "name", None) or "").lower().replace("-", "_")
        for module, (name, version) in self._releases.items():
            if wanted in ("", name) and list(getattr(context, "path", sys.path)) == sys.path:
                yield _distribution(module, name, version)


def _distribution(module: str, name: str, version: str) -> Any:
    from importlib.metadata import Distribution  # It is too slow to import at every start.
    from pathlib import Path

    texts = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n", "top_level.txt": module}

    class StandIn(Distribution):
        def read_text(self, filename: str) -> str | None:
            return texts.get(filename)

        def locate_file(self, path: Any) -> Any:
            return Path(__file__).parent / path

    return StandIn()


def provide() -> None:
    """Those that come first replace a vendor's binaries. Those that come last give way to the user's own."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Finder)]
    if npu.is_chosen():
        sys.meta_path.insert(0, _Finder({"torch_npu": "_torch_npu/__init__.py", "torchair": "_torchair/__init__.py"}))
        sys.meta_path.append(_Finder({"acl": "_acl.py"}))
    elif gpu.is_chosen():
        first = {
            "flash_attn_2_cuda": "_stand_ins/flash_attn_2_cuda.py",
            "flash_attn_interface": "_stand_ins/flash_attn_3.py",
            "flash_attn_3": "_stand_ins/flash_attn_3.py",
        }
        releases = {"flash_attn": ("flash_attn", FLASH_ATTN_VERSION), "flash_attn_interface": ("flash_attn_3", "3.0.0")}
        sys.meta_path.insert(0, _Finder(first))
        sys.meta_path.append(_Finder({"flash_attn": "_stand_ins/flash_attn/__init__.py"}, releases))
