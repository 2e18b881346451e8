"""Prints "folder;release" for the PyTorch to build against, or exits with the command that would give one."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]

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


def main() -> None:
    # tomllib is not in Python 3.10.
    ((wanted, oldest, beyond),) = re.findall(r'"(torch>=([\d.]+),<([\d.]+))"', (ROOT / "pyproject.toml").read_text())
    folder = Path(sys.argv[1]) if sys.argv[1:] else installed_folder()
    install = f"pip install {shlex.quote(wanted)}"
    if folder is None:
        sys.exit(
            "Keel is compiled against the installed PyTorch, and this build sees none. Run:\n"
            f"  {install} scikit-build-core cmake ninja\n"
            "and then the same install again, with --no-build-isolation."
        )
    release = runpy.run_path(str(folder / "version.py"))["__version__"].partition("+")[0]
    if not _numbers(oldest) <= _numbers(release) < _numbers(beyond):
        sys.exit(f"Keel does not support PyTorch {release}. Run:\n  {install}\nand then the same install again.")
    print(folder, release, sep=";", end="")


def _numbers(release: str) -> list[int]:
    return [int(number) for number in release.split(".")[:2]]


if __name__ == "__main__":
    main()
