"""The runner of the CUDA cases, the recorder and the comparison."""

import os
import re
import shutil
import sys

import pytest
import torch
from support import ROOT, run, slow, write

from fidelity import RECORDS
from fidelity.case import Case
from fidelity.comparison import complaints_about, has_release_of
from fidelity.observe import DTYPES, observe_operators
from fidelity.outcome import Outcome, fault_in
from fidelity.record import Record
from fidelity.recorder import why_no_gpu
from fidelity.runner import KEEL, Runner

CASES = (
    "launch/address_space_limit",
    "memory/linear_forward",
    "programs/seeded_sampling",
    "ranks/nccl_cpu_tensor",
    "rules/graph_item",
    "streams/missing_wait_stream",
)


def fidelity(*arguments, status=0):
    return run([sys.executable, "-m", "fidelity", *arguments], cwd=ROOT, status=status)


def case_of(folder, expectation, code=""):
    return Case.read(write(folder / "case.py", f"# expect: {expectation}\n# source: none\n{code}"))


@pytest.mark.parametrize("is_quick", [True, slow(False)], ids=["results", "all"])
@pytest.mark.parametrize("path", sorted(RECORDS.glob("*.txt")), ids=lambda path: path.stem)
def test_keel_agrees_with_each_recorded_gpu(path, is_quick):
    record = Record(path)
    assert record.entries["machine source"] == "gpu"
    if not is_quick and not has_release_of(record):
        pytest.skip(f"it needs PyTorch {record.entries['machine torch']}")
    assert complaints_about(path, jobs=2, is_quick=is_quick) == []


@pytest.mark.slow
def test_keel_stands_in_for_a_gpu_from_the_record_to_the_comparison(tmp_path):
    record = ["record", "--on=keel", "--into", tmp_path, "--operators=4", *CASES]
    assert "Run this again" in fidelity(*record, "--minutes=0", status=1).stdout
    assert "It is complete" in fidelity(*record).stdout
    (path,) = tmp_path.iterdir()
    entries = Record(path).entries

    assert entries["machine source"] == "keel"
    assert (entries["property major"], entries["query torch.cuda.is_available()"]) == (9, True)
    assert entries["driver check"]["verdict"] == "ok"
    assert entries["case programs/seeded_sampling"]["peak"] > 0
    assert "previous error during capture" in entries["case rules/graph_item"]["message"]
    assert entries["case ranks/nccl_cpu_tensor"] == {"not run": "it needs 2 GPUs"}
    assert "as expected" not in entries["case memory/linear_forward"], "its header is about a T4"
    assert len(entries["instruction add.s32 T T T"]) == 8
    operators = Record(path).of_kind("operator").values()
    assert len(operators) == 4 * len(DTYPES)
    assert {"error", "peak", "nondeterministic", "backward peak"} <= {field for facts in operators for field in facts}
    fidelity("compare", path)

    text = re.sub(r'(graph_item\t{"outcome": )"error"', r'\1"ok"', path.read_text())
    path.write_text(re.sub(r'(?m)^(operator .*"peak": )', r"\g<1>1", text, count=1).replace("major\t9", "major\t7"))
    complaints = fidelity("compare", path, status=1).stdout
    assert "has been edited" in complaints
    assert "case rules/graph_item: outcome: the record has 'ok', and Keel 'error'" in complaints
    assert "property major: the record has 7, and Keel 9" in complaints
    assert re.search(r"^operator .*: peak: the record has 1", complaints, re.M)
    assert "has been edited" in fidelity(*record, status=1).stderr


def test_known_differences_pass_until_they_are_gone(tmp_path):
    path = tmp_path / "gpu.txt"
    machine = {"machine gpu": "Tesla T4", "machine devices": 1, "machine torch": torch.__version__}
    Record(path).add(machine | {"property total_memory": 1 << 30, "property warp_size": 64})
    fidelity("compare", "--accept", path)
    assert path.with_suffix(".differences").read_text() == "property warp_size\n"
    assert complaints_about(path, jobs=1) == []
    Record(path).add({"property warp_size": 32})
    assert complaints_about(path, jobs=1) == ["property warp_size: no longer differs"]

    Record(path).add({"case programs/not_here": {"outcome": "ok", "peak": 512}})
    write(listing := path.with_suffix(".differences"), "case programs/not_here: peak\nproperty warp_size\n")
    fidelity("compare", "--accept", path)
    assert listing.read_text() == "case programs/not_here: peak\n"


def test_keel_is_never_recorded_among_the_gpus():
    assert "only a real GPU's" in fidelity("record", "--on=keel", status=1).stderr


@pytest.mark.skipif(not shutil.which("make") or not why_no_gpu(), reason="needs make, and no GPU")
def test_without_a_gpu_the_recorder_says_so_in_one_line():
    result = run(["make", "on-gpu"], cwd=ROOT, status=2, MAKEFLAGS="", MAKELEVEL="")
    (line,) = (result.stdout + result.stderr).splitlines()
    assert "GPU" in line


def test_a_case_that_hangs_or_crashes_does_not_spoil_the_next(tmp_path):
    hang = "import os, time\nif child := os.fork():\n    print(child, flush=True)\ntime.sleep(600)"
    with Runner(KEEL) as runner:
        assert runner.run_case(case_of(tmp_path, "ok", "import torch, os\nos.abort()")).status == -6
        stopped = runner.run_case(case_of(tmp_path, "ok", f"import torch\n{hang}"), seconds=5)
        assert stopped.ending == "time-out"
        fine = runner.run_case(case_of(tmp_path, "ok", "import torch\nx = torch.ones(1, device='cuda')"))
    assert (fine.status, fine.peak) == (0, 512)
    state = f"/proc/{int(stopped.stdout)}/stat"
    assert not os.path.exists(state) or " Z " in run(["cat", state]).stdout


def test_an_operator_that_ends_its_process_does_not_spoil_the_next():
    class Fragile:
        def run_probe(self, name, first, *rest, seconds):
            return Outcome(
                -11 if rest else 0, f'["{first}", null]\n' + f'["{first}", {{"peak": 1}}]\n' * (not rest), ""
            )

    found = {}
    observe_operators(Fragile(), ["abs bool", "add bool"], found.update, float("inf"))
    assert found == {"operator abs bool": {"error": "The process crashed or hung."}, "operator add bool": {"peak": 1}}


TRACEBACK = 'Traceback (most recent call last):\n  File "capture.py", line 1, in <module>\n    capture()\nKeyError: 3\n'


@pytest.mark.parametrize(
    ("expectation", "right", "wrong"),
    [
        ("ok", (0, "", ""), (0, "", "keel: stream race: ...")),
        ("error KeyError", (1, "", TRACEBACK), (0, "", TRACEBACK)),
        ("error capture", (1, "", "Error: in a capture"), (1, "", TRACEBACK)),
        ("race", (66, "", "keel: stream race: ..."), (1, "", "keel: stream race: ...")),
        ("report freed", (66, "", "keel: it was freed"), (1, "", "AssertionError: freed")),
        ("hang", (1, "", "keel: deadlock"), (None, "", "keel: deadlock")),
        ("peak 100 +- 2", (0, "peak_allocated=102\n", ""), (0, "peak_allocated=103\n", "")),
    ],
)
def test_each_expectation_tells_right_from_wrong(tmp_path, expectation, right, wrong):
    case = case_of(tmp_path, expectation)
    assert fault_in(Outcome(*right), case) == ""
    assert fault_in(Outcome(*wrong), case) != ""


@pytest.mark.parametrize(
    ("header", "message"),
    [("# expect: fine\n# source: x", "must be ok"), ("# expect: ok", "source"), ("# flag: --x", "'# flag: --x'")],
)
def test_a_bad_header_is_refused(tmp_path, header, message):
    with pytest.raises(ValueError, match=message):
        Case.read(write(tmp_path / "case.py", header))
