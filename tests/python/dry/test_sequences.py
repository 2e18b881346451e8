"""A dry run allocates and frees what a real run does, in the same order."""

from pathlib import Path

import pytest
from support import keel_run, slow

from fidelity.case import find_cases

PROGRAMS = Path(__file__).with_name("programs")
TRACED = PROGRAMS / "traced.py"
SMALL_LLAMA = ("512", "2", "2048", "128")
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")

COMPUTABLE = [case for case in find_cases("memory") if "--dry-run" not in case.flags]
CASES = [slow(case) if index % 3 else case for index, case in enumerate(COMPUTABLE)]


def events(outcome):
    found = [line for line in outcome.stdout.splitlines() if line.startswith("event")]
    assert found
    return found


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case(on_a100, case):
    flags = (*("--gpu", case.gpu) * bool(case.gpu), *case.flags)
    options = {"arguments": [case.path], "status": int(case.expects == "error")}
    assert events(on_a100(TRACED, *flags, "--dry-run", **options)) == events(on_a100(TRACED, *flags, **options))


@pytest.mark.parametrize("program", [("llama.py", *SMALL_LLAMA), ("vision.py",)], ids=lambda program: program[0])
def test_a_model(on_a100, dry_run, program):
    arguments = [PROGRAMS / program[0], *program[1:]]
    assert events(dry_run(TRACED, arguments=arguments)) == events(on_a100(TRACED, arguments=arguments))


@pytest.mark.parametrize(
    "program",
    [("llama.py", *SMALL_LLAMA), slow(("parallel.py", "ddp")), slow(("parallel.py", "tensor"))],
    ids=["fsdp", "ddp", "tensor"],
)
def test_one_rank_played_alone(dry_run, program):
    arguments = [PROGRAMS / program[0], *program[1:]]
    real = keel_run("--gpu", "a100", "--devices", "2", *TORCHRUN, TRACED, *arguments)
    assert events(dry_run(TRACED, "--ranks", 2, arguments=arguments)) == events(real)
