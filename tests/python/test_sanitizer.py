import re
import signal

import pytest
import torch
from support import SHARED, keel_run, run_cases, run_python

RACE = """
import sys, torch, torch_keel
x = torch.ones(8, device="keel")
with torch.keel.Stream():
    x.neg()
print("went on")
"""

IN_FLIGHT = "host = torch.ones(8, device='keel').to('cpu', non_blocking=True)\n"

# The two lines of each racy program, by a piece of their text.
RACY_LINES = {
    "cross_device_consumer": ("moved = produced.to", "out = moved + 1"),
    "early_host_read_numpy": ("host.copy_", "np.sum(view)"),
    "early_host_read_torch": ("host.copy_", "torch.cat("),
    "event_too_early": ("y.mul_(3)", "out = y - 2"),
    "missing_record_stream": ("out = shifted * 2", "filler = torch.full"),
    "missing_wait_stream": ("hidden = a @ a", "torch.relu(hidden)"),
    "offload_reload": ("parked.copy_", "reloaded = parked.to"),
    "overlapping_views": ("left.add_", "right.mul_"),
    "partial_record_stream": ("features.amax()", "next_features = table"),
    "prefetcher": ("total += batch", "batch.cuda("),
    "resize_storage_to_zero": ("stash.copy_", "scratch = torch.zeros"),
    "staging_refill": ("inputs.copy_(staging", "staging.copy_(batch)"),
}


@pytest.mark.parametrize(
    "environment", [{}, {"KEEL_LAUNCH_BLOCKING": "1", "KEEL_ALLOC_CONF": "policy:cuda"}], ids=["plain", "blocking"]
)
def test_the_rules(environment):
    run_cases("sanitizer_cases.py", KEEL_SANITIZE="1", KEEL_DEVICES="2", **environment)


@pytest.mark.parametrize(
    ("ending", "status"), [("", 66), ("sys.exit(3)", 3), ("raise KeyError", 1), ("torch.keel.sanitizer.clear()", 0)]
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
    result = run_python(code, status=-signal.SIGSEGV, KEEL_SANITIZE="1")
    assert result.stderr.count("Fatal Python error: Segmentation fault") == dumps


@pytest.mark.parametrize("program", sorted(SHARED.glob("programs/*.py")), ids=lambda path: path.stem)
def test_the_sample_programs(program, request):
    racy = program.stem.endswith(".racy")
    for blocking in "01" * 20 if request.config.getoption("every_sample") else "0":
        options = {"status": 66 if racy else 0, "KEEL_LAUNCH_BLOCKING": blocking}
        errors = keel_run("--cuda", "--sanitize", "--devices", "2", program, **options).stderr
        if lines := racy and RACY_LINES.get(program.stem.removesuffix(".racy")):
            assert re.search(r".*\n.*\n.*".join(map(re.escape, lines)), errors), errors
