"""What differs between PyTorch's releases is listed in one file for C++, one for Python and one for the tests."""

import re

import pytest
from support import ROOT

LISTS = {"src/torch/core/torch_version.h", "torch_keel/_releases.py", "tests/python/releases.py"}
FOLDERS = ("src", "torch_keel", "keel", "fidelity", "tests", "examples", "benchmarks")

COMPARISON = re.compile(
    r"KEEL_TORCH_SINCE|TORCH_VERSION_(MAJOR|MINOR|PATCH)|TORCH_ABI_VERSION|\bTorchVersion\b"
    r"|(torch\.__version__\)?|\b_?RELEASE)( ?([<>]|[=!]=| in )|\.(startswith|split)\b|\[)"
    r"|([<>]=?|[=!]=| in) (torch\.__version__|(_?releases\.)?_?RELEASE\b)"
)


@pytest.mark.parametrize(
    "line", ["#if KEEL_TORCH_SINCE(2, 14)", 'torch.__version__ < "2.14"', "(2, 12) <= releases.RELEASE"]
)
def test_a_comparison_is_recognised(line):
    assert COMPARISON.search(line)


def test_no_other_file_compares_releases():
    paths = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".h", ".cpp")]
    comparing = {str(path.relative_to(ROOT)) for path in paths if COMPARISON.search(path.read_text())}
    assert comparing == LISTS | {"tests/python/keel/test_releases.py"}
