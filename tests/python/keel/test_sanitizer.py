import signal

import pytest
import torch
from support import keel_run, run_forked, run_python, write

RACE = """
import sys, torch, torch_keel
x = torch.ones(8, device="keel")
with torch.keel.Stream():
    x.neg()
print("went on", flush=True)
"""

IN_FLIGHT = "host = torch.ones(8, device='keel').to('cpu', non_blocking=True)\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 66),
        ("sys.exit(3)", 3),
        ("raise KeyError", 1),
        ("torch.keel.sanitizer.clear()", 0),
        ("import os; os._exit(0)", 66),
        ("import os; os._exit(3)", 3),
    ],
)
def test_a_race_replaces_only_a_successful_exit_status(ending, status):
    result = run_python(RACE + ending, status=status, KEEL_SANITIZE="1")
    assert result.stdout == "went on\n"
    assert "stream race" in result.stderr


def test_asking_for_reports_while_it_is_off_is_an_error():
    assert not torch.keel.sanitizer.is_enabled()
    with pytest.raises(RuntimeError, match="The sanitizer is off"):
        torch.keel.sanitizer.reports()


@pytest.mark.parametrize(
    ("steps", "dumps"),
    [
        ("faulthandler.enable()\n" + IN_FLIGHT, 1),
        (IN_FLIGHT + "faulthandler.enable()\n" + IN_FLIGHT, 1),
        (IN_FLIGHT + "faulthandler.enable()\n" + IN_FLIGHT + "faulthandler.disable()\n", 0),
    ],
)
def test_a_fault_that_is_not_keels_reaches_faulthandler(steps, dumps):
    code = f"import ctypes, faulthandler\n{steps}ctypes.string_at(8)"
    result = run_forked(code, status=-signal.SIGSEGV, KEEL_SANITIZE="1")
    assert result.stderr.count("Fatal Python error: Segmentation fault") == dumps


def test_a_raw_access_is_placed_in_a_file_whose_name_is_not_ascii(tmp_path):
    script = write(tmp_path / "é 中.py", f"import torch\n{IN_FLIGHT}host.numpy().sum()\n")
    assert "é 中.py:3  host.numpy().sum()" in keel_run("--sanitize", script, status=66).stderr
