"""Decides which PyTorch a build is for.

CMake runs this file. It prints "folder;release", or exits with the command that would install a supported PyTorch.
scikit-build-core imports it, to put the same release in the package's metadata.
"""

import os
import runpy
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_OLDEST, _FIRST_UNSUPPORTED = "2.10", "2.16"
_SUPPORTED = f"torch>={_OLDEST},<{_FIRST_UNSUPPORTED}"
# Each release of PyTorch is made for one series of Triton 3.
_TRITON_SERIES = {10: 6, 11: 6, 12: 7, 13: 7, 14: 8, 15: 9}
_PATCH_NUMBERS = range(6)  # PyTorch's have never gone beyond 2.

# This finds the package without importing it, which would take seconds.
_FIND = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0], end='')"


def installed_folder() -> Path | None:
    """pip hides the user's packages from a build, by two variables. Keel has to be built for those very packages."""
    unhidden = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    for environment in (os.environ, unhidden):
        found = subprocess.run([sys.executable, "-c", _FIND], env=environment, capture_output=True, check=False)
        if (folder := Path(os.fsdecode(found.stdout))).joinpath("version.py").is_file():
            return folder
    return None


def requirement_for(releases: list[str]) -> str:
    """A requirement cannot say "one of these", so this gives their range without the other releases in it."""
    if len(releases) == 1:
        return f"torch=={releases[0]}"
    built = sorted(tuple(map(int, release.split("."))) for release in releases)
    first, last = built[0], built[-1]
    clauses = [">={}.{}.{}".format(*first), "<={}.{}.{}".format(*last)]
    for minor in range(first[1], last[1] + 1):
        series = [(first[0], minor, patch) for patch in _PATCH_NUMBERS]
        if set(series).isdisjoint(built):
            clauses.append(f"!={first[0]}.{minor}.*")
        else:
            clauses += ["!={}.{}.{}".format(*other) for other in series if first < other < last and other not in built]
    return "torch" + ",".join(clauses)


def triton_for(releases: list[str]) -> str:
    series = [_TRITON_SERIES[_numbers(release)[1]] for release in releases] or list(_TRITON_SERIES.values())
    return f"triton>=3.{min(series)},<3.{max(series) + 1}"


class Provider:
    """Implements scikit-build-core's protocol for dynamic metadata."""

    def build_state(self, state: str) -> None:
        self._is_sdist = state == "sdist"

    def dynamic_wheel(self, settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True, "optional-dependencies": True}  # A wheel's differ from the sdist's.

    def dynamic_metadata(self, settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
        releases = [] if self._is_sdist else _releases_of_this_build()
        return {
            "dependencies": [requirement_for(releases) if releases else _SUPPORTED, *settings["dependencies"]],
            "optional-dependencies": {"triton": [triton_for(releases)]},
        }


def _releases_of_this_build() -> list[str]:
    """`make wheel` names its releases. Without a usable PyTorch there are none, and main() then stops the build."""
    if named := os.environ.get("KEEL_WHEEL_RELEASES", "").split():
        return named
    folder = installed_folder()
    return [release] if folder and _is_supported(release := _release_in(folder)) else []


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else installed_folder()
    install = f"pip install {shlex.quote(_SUPPORTED)}"
    if folder is None:
        sys.exit(
            "Keel is compiled against the installed PyTorch, and this build sees none. Run:\n"
            f"  {install} scikit-build-core cmake ninja\n"
            "and then the same install again, with --no-build-isolation."
        )
    release = _release_in(folder)
    if not _is_supported(release):
        sys.exit(f"Keel does not support PyTorch {release}. Run:\n  {install}\nand then the same install again.")
    print(folder, release, sep=";", end="")


def _release_in(folder: Path) -> str:
    return str(runpy.run_path(str(folder / "version.py"))["__version__"]).partition("+")[0]


def _is_supported(release: str) -> bool:
    return _numbers(_OLDEST) <= _numbers(release) < _numbers(_FIRST_UNSUPPORTED)


def _numbers(release: str) -> list[int]:
    return [int(number) for number in release.split(".")[:2]]


if __name__ == "__main__":
    main()
