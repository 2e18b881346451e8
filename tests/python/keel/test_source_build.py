"""How a build from source finds the user's PyTorch."""

import os
import sys
import venv
from pathlib import Path

import pytest
import torch
from support import ROOT, run, write

FIND = ROOT / "cmake/find_pytorch.py"


def test_it_looks_past_pips_isolation(tmp_path):
    write(tmp_path / "sitecustomize.py", "import sys; sys.path[:] = [p for p in sys.path if 'site-packages' not in p]")
    found = run([sys.executable, FIND], PYTHONPATH=str(tmp_path), PYTHONNOUSERSITE="1").stdout
    assert found == f"{Path(torch.__file__).parent};{torch.__version__.partition('+')[0]}"


@pytest.mark.parametrize("release", ["2.9.1+cu128", "2.16.0", "3.11.0"])
def test_an_unsupported_release_gets_the_command_for_a_supported_one(tmp_path, release):
    write(tmp_path / "version.py", f"__version__ = {release!r}")
    error = run([sys.executable, FIND, tmp_path], status=1).stderr
    assert f"does not support PyTorch {release.partition('+')[0]}. Run:\n  pip install 'torch>=" in error


def test_without_pytorch_it_gives_the_command(tmp_path):
    venv.create(tmp_path, symlinks=True)
    error = run([tmp_path / "bin/python", FIND], status=1, PYTHONPATH=os.devnull).stderr
    assert "pip install 'torch>=" in error
    assert "--no-build-isolation" in error
