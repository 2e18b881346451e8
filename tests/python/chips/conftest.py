import fcntl
import sys
from pathlib import Path

import pytest
from support import KEEL, ROOT, run


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, worker_id):
    """The folder in which tests/standins and the C examples are built, out of tree, against the installed package."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "standins"
    cmake = Path(sys.executable).with_name("cmake")
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        package = run([KEEL, "info", "--cmake-dir"]).stdout.strip()
        run([cmake, "-S", ROOT / "tests/standins", "-B", folder, f"-DKeel_DIR={package}"])
        run([cmake, "--build", folder, "-j2"])
    return folder


@pytest.fixture
def chip(request, stand_ins):
    """The variables that select a driver. "old" ones get a vendor's older release."""
    name, _, age = request.param.partition("-")
    if name == "example":
        return {"KEEL_DRIVER": str(stand_ins / "example_driver/libexample.so")}
    return {"KEEL_DRIVER": name, "LD_LIBRARY_PATH": str(stand_ins / (age or "new"))}
