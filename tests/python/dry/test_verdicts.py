"""It fits, it does not fit, or that is unknown; and when --steps ends a run."""

import json
import re
import textwrap

import pytest
from support import keel_run, write

SETUP = """
model = torch.nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters())
def backward(rows=8, model=model):
    model(torch.randn(rows, 1024, device="cuda")).sum().backward()
def train(rows=8, model=model, optimizer=optimizer):
    backward(rows, model); optimizer.step(); print(end=".")
HUGE = 1 << 25
"""
SKIPPING = "\n try: backward(HUGE)\n except torch.OutOfMemoryError: pass\n"
IN_A_CHILD = "import subprocess, sys; subprocess.run([sys.executable, '-c', {!r}])\n"
USES = "import os, sys, torch; torch.ones(1).cuda(); "


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("train(); 1 / 0", "it did not finish: program.py .* raised ZeroDivisionError"),
        ("train(); raise SystemExit(1)", "it did not finish: program.py .* failed"),
        ("train(); train()", "after 2 of the 3 optimizer steps"),
        (IN_A_CHILD.format(USES + "sys.exit(3)") + "while True: train()", "`python -c` .* failed"),
        (IN_A_CHILD.format(USES + "os._exit(3)") + "while True: train()", "`python -c` .* failed"),
        (IN_A_CHILD.format(USES + "os.abort()") + "while True: train()", "used the device, and was killed"),
        (IN_A_CHILD.format("{}[0]") + "while True: train()", "raised KeyError"),
        ("import threading; t = threading.Thread(target=[].pop); t.start(); t.join()\nwhile True: train()", "a thread"),
        (
            "unused = torch.optim.Adam(torch.nn.Linear(4, 4).cuda().parameters())\nwhile True: train()",
            r"one optimizer \(Adam\) made 0 of its 3 steps while another made 150",
        ),
    ],
)
def test_unknown(answered, code, reason):
    summary, answer = answered(SETUP + code, "--steps", 3, status=1)
    assert re.search(f"^keel: unknown: .*{reason}", summary, re.M)
    assert "it fits" not in summary
    assert answer["fits"] is None


def test_a_program_that_never_uses_the_device_has_no_verdict(dry_run, tmp_path):
    outcome = dry_run("torch.cuda.get_device_name()", "--report", tmp_path / "report.json", status=1)
    assert "keel: unknown: the program never used the device." in outcome.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["fits"], report["reason"]) == (None, "the program never used the device")


def test_a_program_that_is_killed_has_no_verdict(dry_run):
    assert "a signal ended it (Killed)" in dry_run(f"{SETUP}train(); os.kill(os.getpid(), 9)", status=-9).stderr


def test_a_job_in_the_background_is_not_passed_over(tmp_path):
    write(tmp_path / "late.py", "import time, torch; open('up', 'w'); time.sleep(99)")
    script = f"python late.py & python -c '{USES}'; while [ ! -e up ]; do sleep 0.1; done"
    assert "late.py` was still running" in keel_run("--dry-run", "sh", "-c", script, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize(
    "code",
    [
        f"for _ in range(5):{SKIPPING}",
        f"for _ in range(5):{SKIPPING} optimizer.step()",
        f"while True:{SKIPPING} optimizer.step()",
        f"train(); train()\nfor _ in range(1):{SKIPPING}",
        "try: backward(HUGE)\nfinally: torch.ones(1).cuda()",
    ],
)
def test_it_does_not_fit(answered, code):
    summary, answer = answered(SETUP + code, "--steps", 3, status=1)
    assert "keel: it does not fit" in summary
    assert answer["fits"] is False


@pytest.mark.parametrize(
    "code",
    [
        f"for _ in range(2):{SKIPPING}while True: train()",
        f"while True:{SKIPPING} train()",
        "try: optimizer.step(lambda: backward(HUGE))\nexcept RuntimeError: pass\nwhile True: train()",
    ],
)
def test_a_program_that_recovers_and_trains_fits(answered, code):
    summary, answer = answered(SETUP + code, "--steps", 3)
    assert f"It recovered from {answer['recoveries']} out-of-memory error" in summary
    assert (answer["fits"], answer["failure"], answer["steps"]) == (True, None, 3)


@pytest.mark.parametrize(("sizes", "fits"), [((1 << 40, 8), True), ((8, 1 << 40), False), ((1 << 40,), None)])
def test_a_program_without_an_optimizer_must_do_the_work_again(answered, sizes, fits):
    code = f"""
    for size in {sizes}:
        try: torch.empty(size, device="cuda")
        except torch.OutOfMemoryError: pass
    {"torch.ones(1).cuda()" * (fits is None)}
    """
    assert answered(code, status=int(not fits))[1]["fits"] is fits


def test_a_helpers_failure_is_not_the_programs(answered):
    helpers = IN_A_CHILD.format("import absent") + "subprocess.run(['false'])\n"
    assert answered(f"{SETUP}{helpers}train()")[1]["fits"]


SECOND = "other = torch.nn.Linear(1024, 1024).cuda(); second = torch.optim.SGD(other.parameters())\n"
SUBCLASS = "class Own(torch.optim.SGD):\n def step(self): super().step(); print(end='+')\n"


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        (SECOND + "while True: train(); train(8, other, second)", "..."),
        (SECOND + "while True: train(); train(); train(); train(8, other, second)", "......."),
        (
            "del optimizer, train\nwhile True: backward(); torch.optim.SGD(model.parameters()).step(); print(end='.')",
            ".",
        ),
        ("new = torch.optim.SGD(model.parameters())\nwhile True: train(optimizer=new)", "." * 9),
        (SUBCLASS + "del optimizer, train; own = Own(model.parameters())\nwhile True: backward(); own.step()", "++"),
        ("cpu = torch.optim.SGD([torch.ones(1)])\nfor _ in range(9): cpu.step()\nwhile True: train()", "."),
        ("while True:\n try: train()\n except BaseException: print(end='!')", ".!!!"),
        ("try:\n while True: train()\nexcept BaseException: raise RuntimeError", "."),
    ],
    ids=["two", "seldom", "new-each-step", "replaced", "subclass", "on-the-cpu", "exit-caught", "exit-made-an-error"],
)
def test_steps_ends_the_run_when_each_optimizer_has_had_them(dry_run, code, printed):
    outcome = dry_run(SETUP + code, "--steps", 2)
    assert outcome.stdout == printed
    assert "keel: it fits" in outcome.stderr


def test_steps_ends_a_run_whose_parent_waits_for_the_workers_result(tmp_path):
    work = textwrap.indent(f"import torch{SETUP}while True: train()", " ")
    write(
        tmp_path / "pool.py",
        f"import multiprocessing\ndef work(_):\n{work}\nmultiprocessing.get_context('fork').Pool(1).map(work, [0])",
    )
    assert "keel: it fits" in keel_run("--dry-run", "--steps", "2", "pool.py", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("code", "unseen"),
    [
        ("model.eval(); model.train()\nwhile True: train()", []),
        ("torch.nn.Linear(1, 1).eval()\nwhile True: train()", ["evaluation"]),
        ("model.eval()\nfor rows in range(8, 99): train(rows)", ["Shapes were still varying"]),
    ],
)
def test_the_answer_says_what_it_did_not_see(answered, code, unseen):
    summary, answer = answered(SETUP + code, "--steps", 3)
    assert len(answer["unseen"]) == len(unseen)
    assert all(words in summary for words in unseen)
