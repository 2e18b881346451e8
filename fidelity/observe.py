"""Turns runs into a record's entries. The recorder does this on a GPU, and the comparison on Keel."""

import dataclasses
import hashlib
import json
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

from fidelity import HOME
from fidelity.case import Case
from fidelity.outcome import Outcome, fault_in
from fidelity.record import Entries
from fidelity.runner import Runner, Target

DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64", "float8_e4m3fn", "float16", "bfloat16", "float32", "float64"),
    *("complex32", "complex64", "complex128"),
)

RESULTS = ("instruction", "value")

_SECONDS_A_BATCH = 120


def observe_machine(runner: Runner) -> Entries:
    entries: Entries = json.loads(_succeeded(runner.run_probe("machine")).stdout.splitlines()[-1])
    return entries


def observe_case(runner: Runner, case: Case, gpu: str, **options: Any) -> Entries:
    """A case that was written for another model runs too, since Keel can be compared with what this one does."""
    outcome = runner.run_case(dataclasses.replace(case, gpu=""), **options)
    facts: dict[str, object] = {"outcome": outcome.ending, "message": _shortened(outcome.message), "peak": outcome.peak}
    if case.is_defined_on_a_gpu and case.is_for(gpu):
        facts["as expected"] = not fault_in(outcome, case)
    return {f"case {case.name}": facts}


def observe_results(runner: Runner, kind: str) -> Entries:
    """Gives a checksum for each line of probes/instructions.txt or probes/values.txt."""
    # Keel's sanitizer would report the overflows, which are meant.
    flags = runner.target.keel_flags
    with Runner(Target(flags and tuple(flag for flag in flags if flag != "--sanitize"))) as plain:
        outcome = _succeeded(plain.run_probe("results", str(HOME / "probes" / f"{kind}s.txt")))
    return {f"{kind} {line}": answer for line, answer in json.loads(outcome.stdout.splitlines()[-1]).items()}


def sample_of_operators(runner: Runner, count: int) -> list[str]:
    """A larger sample holds every smaller one, and an entry's place does not depend on PyTorch's release."""
    names: list[str] = _messages(_succeeded(runner.run_probe("operators")))["names"]
    return sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())[:count]


def observe_operators(runner: Runner, keys: Sequence[str], keep: Callable[[Entries], object], deadline: float) -> None:
    """Each key is "NAME DTYPE". One that ends its process is recorded so, and the rest get a new process."""
    while keys and (seconds := min(deadline - time.monotonic(), _SECONDS_A_BATCH)) > 0:
        outcome = runner.run_probe("operators", *keys, seconds=seconds)
        found = _messages(outcome)
        if outcome.status is None:
            found = {key: facts for key, facts in found.items() if facts}
        elif not found:
            _succeeded(outcome)
        lost = {"error": "The process crashed or hung."}
        keep({f"operator {key}": _with_short_errors(facts or lost) for key, facts in found.items()})
        keys = [key for key in keys if key not in found]


def _messages(outcome: Outcome) -> dict[str, Any]:
    return dict(json.loads(line) for line in outcome.stdout.splitlines() if re.fullmatch(r'\[".*\]', line))


def _succeeded(outcome: Outcome) -> Outcome:
    if outcome.status != 0:
        raise RuntimeError(f"a probe failed ({outcome.ending}):\n{outcome.stderr}")
    return outcome


def _with_short_errors(facts: dict[str, Any]) -> dict[str, Any]:
    return {name: _shortened(value) if name.endswith("error") else value for name, value in facts.items()}


def _shortened(message: str) -> str:
    """Without what changes from run to run: addresses, paths, ranks, and the figures of an out-of-memory error."""
    for pattern, replacement in ((r"0x[0-9a-f]+", "0x"), (r"(?<![\w:/])/[\w./-]+/", ""), (r"([Pp]rocess) \d+", r"\1")):
        message = re.sub(pattern, replacement, message)
    return re.sub(r"(out of memory).*", r"\1", message)[:200]
