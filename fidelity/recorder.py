"""`make on-gpu`: writes down what a GPU does."""

import ctypes
import importlib.util
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fidelity import RECORDS
from fidelity.case import Case
from fidelity.driver import observe_driver
from fidelity.observe import (
    DTYPES,
    RESULTS,
    observe_case,
    observe_machine,
    observe_operators,
    observe_results,
    sample_of_operators,
)
from fidelity.record import Entries, Record
from fidelity.runner import Runner
from fidelity.timing import suite

_SECONDS_A_CASE = 90

# A process's context takes about half a gigabyte.
_BYTES_A_JOB = 2 << 30


def why_no_gpu() -> str:
    """One line, or nothing if PyTorch can use a GPU."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "This machine has no NVIDIA GPU: its driver, libcuda.so.1, is not installed"
    if importlib.util.find_spec("torch") is None:
        return f"No GPU can be used, since {sys.executable} has no PyTorch. PYTHON=path names another"
    check = "import sys, torch; print(torch.__version__); sys.exit(not torch.cuda.is_available())"
    result = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return f"PyTorch {result.stdout.strip() or '(which fails to import)'} finds no NVIDIA GPU on this machine"
    return ""


class Recorder:
    """Adds to this machine's record whatever it lacks, until the time is up."""

    def __init__(self, runner: Runner, folder: Path, seconds: float, jobs: int, takes_times: bool) -> None:
        if not runner.target.is_real and folder.resolve() == RECORDS.resolve():
            raise ValueError(f"only a real GPU's records belong in {RECORDS}: choose another folder with --into")
        self._runner = runner
        self._workloads = suite.WORKLOADS if runner.target.is_real and takes_times else []
        self._deadline = time.monotonic() + seconds
        # First and alone, since other processes would count as its context.
        machine = observe_machine(runner)
        machine["machine source"] = "gpu" if runner.target.is_real else "keel"
        self._jobs = max(1, min(jobs, machine["property total_memory"] // _BYTES_A_JOB))
        folder.mkdir(parents=True, exist_ok=True)
        self.record = Record(folder / _file_name(machine))
        if not self.record.is_as_written:
            raise ValueError(f"{self.record.path} has been edited. Restore it, or delete it to record again.")
        self.record.add(machine | self.record.entries)

    def run(self, cases: Sequence[Case], operators: int) -> int:
        """Returns how many entries are still missing."""
        with ThreadPoolExecutor(self._jobs) as pool:
            driver = pool.submit(self._check_driver)
            names = pool.submit(sample_of_operators, self._runner, operators)
            results = pool.map(self._check_results, RESULTS)
            list(pool.map(self._run_case, [case for case in cases if not case.fills_a_device]))
            driver.result()
            list(results)
            for case in cases:
                if case.fills_a_device:
                    self._run_case(case)
            self._time_workloads()
            shares = [names.result()[job :: self._jobs] for job in range(self._jobs)]
            list(pool.map(self._run_operators, shares))
        wanted = ["driver check", *(f"case {case.name}" for case in cases)]
        wanted += [f"time {workload}" for workload in self._workloads]
        wanted += [f"operator {name} {dtype}" for name in names.result() for dtype in DTYPES]
        return sum(key not in self.record.entries for key in wanted) + sum(not self.record.of_kind(k) for k in RESULTS)

    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _time_workloads(self) -> None:
        """Nothing else may run meanwhile. It leaves half of the time to the operators."""
        missing = [each for each in self._workloads if f"time {each}" not in self.record.entries]
        if missing and self._seconds_left() > 0:
            times = suite.measure(missing, self._seconds_left() / 2)
            self.record.add({f"time {workload}": seconds for workload, seconds in times.items()})

    def _check_driver(self) -> None:
        if "verdict" not in self.record.entries.get("driver check", {}) and self._seconds_left() > 0:
            self.record.add(observe_driver("cuda" if self._runner.target.is_real else "host", self._seconds_left() / 2))

    def _check_results(self, kind: str) -> None:
        if not self.record.of_kind(kind) and self._seconds_left() > 0:
            self.record.add(observe_results(self._runner, kind))

    def _run_case(self, case: Case) -> None:
        key, seconds = f"case {case.name}", min(self._seconds_left(), _SECONDS_A_CASE)
        known = self.record.entries.get(key, {})
        # A case that went against its header runs again, since either may have been corrected.
        if ("outcome" in known and known.get("as expected", True)) or seconds <= 0:
            return
        if reason := self._why_not(case):
            self.record.add({key: {"not run": reason}})
            return
        entries = observe_case(self._runner, case, self.record.entries["machine gpu"], seconds=seconds)
        if entries[key]["outcome"] != "time-out" or self._seconds_left() > 0:
            self.record.add(entries)

    def _why_not(self, case: Case) -> str:
        if case.keel_only:
            return "it is about Keel alone"
        if case.devices > self.record.entries["machine devices"]:
            return f"it needs {case.devices} GPUs"
        if missing := case.missing_packages():
            return f"it needs {', '.join(missing)}"
        return ""

    def _run_operators(self, names: Sequence[str]) -> None:
        keys = [f"{name} {dtype}" for name in names for dtype in DTYPES]
        missing = [key for key in keys if f"operator {key}" not in self.record.entries]
        observe_operators(self._runner, missing, self.record.add, self._deadline)


def _file_name(machine: Entries) -> str:
    words = re.findall(r"[a-z0-9.]+", f"{machine['machine gpu']} torch {machine['machine torch']}".lower())
    return "-".join(words) + ".txt"
