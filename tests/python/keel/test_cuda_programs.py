"""The suite of CUDA programs in fidelity/cases, under Keel."""

import pytest

from fidelity.case import find_cases, known_wrong
from fidelity.outcome import fault_in
from fidelity.runner import KEEL, Runner

CASES = find_cases()
WRONG = known_wrong()


class WrongOutcome(AssertionError):
    pass


def parameter(case):
    marks = [pytest.mark.skip(reason=f"needs {name}") for name in case.missing_packages()]
    if case.name.startswith("extensions/") or case.name == "triton/gpt2_compiled":
        marks.append(pytest.mark.slow)  # Each compiles for a minute.
    if case.name in WRONG:
        marks.append(pytest.mark.xfail(reason=WRONG[case.name], raises=WrongOutcome, strict=True))
    return pytest.param(case, id=case.name, marks=marks)


@pytest.fixture(scope="session")
def runner():
    with Runner(KEEL) as shared:
        yield shared


@pytest.mark.parametrize("case", [parameter(case) for case in CASES])
def test_keel_does_what_a_gpu_does(case, runner, request):
    runs = {"streams": "01" * 20, "ranks": "0" * 20} if request.config.getoption("every_sample") else {}
    for blocking in runs.get(case.name.partition("/")[0], "0"):
        outcome = runner.run_case(case, KEEL_LAUNCH_BLOCKING=blocking)
        if fault := fault_in(outcome, case):
            raise WrongOutcome(f"{fault}\n{outcome.stdout}{outcome.stderr}")


def test_the_list_of_wrong_cases_names_only_cases():
    assert WRONG.keys() <= {case.name for case in CASES}
