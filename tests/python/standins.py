"""Builds tests/standins and the C examples against the installed package, and selects a driver that uses them."""

import ctypes
import fcntl
import functools
import os
import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_VENDORS_LIBRARIES = {"cuda": "libcuda.so.1", "ascend": "liba*cl*.so"}


@functools.cache
def folder():
    """All the test processes of one environment share it."""
    built = _ROOT / "build" / f"standins-{Path(sys.prefix).name}"
    built.mkdir(parents=True, exist_ok=True)
    cmake, keel = (Path(sys.executable).with_name(name) for name in ("cmake", "keel"))
    with (built / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        package = _output_of(keel, "info", "--cmake-dir").strip()
        _output_of(cmake, "-S", _ROOT / "tests/standins", "-B", built, f"-DKeel_DIR={package}")
        _output_of(cmake, "--build", built, "-j2")
    return built


def variables_for(chip):
    """They select a driver in a new process. A name such as "cuda-old" gets the vendor's older release."""
    name, _, age = chip.partition("-")
    if name == "example":
        return {"KEEL_DRIVER": str(folder() / "example_driver/libexample.so")}
    return {"KEEL_DRIVER": name, "LD_LIBRARY_PATH": str(folder() / (age or "new"))}


def select(chip):
    """Selects a driver in this process. It is too late for LD_LIBRARY_PATH, so the stand-in is loaded ahead."""
    variables = variables_for(chip)
    os.environ["KEEL_DRIVER"] = variables["KEEL_DRIVER"]
    if pattern := _VENDORS_LIBRARIES.get(variables["KEEL_DRIVER"]):
        (library,) = Path(variables["LD_LIBRARY_PATH"]).glob(pattern)
        ctypes.CDLL(library)


def _output_of(*command):
    # The generator is fixed by the first build, whether or not make started that.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("KEEL_", "CMAKE_GEN"))}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
