"""The time and the resident memory of dry runs of large models, and what the sandbox adds to a start."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from keel._run import run_files
from keel._sandbox import outcome

ROOT = Path(__file__).parents[1]
RUNS = {"llama.py": (), "llama_trainer.py": (), "llama_sharded.py": ("--ranks", "512")}
MACHINES = ("root", "user", "user,no-namespaces")
STARTS = {"an empty script": "", "a script that makes one tensor": "import torch; torch.ones(1).cuda()"}
ROUNDS = 15

KEEL_RUN = ["keel", "run", "--gpu", "h100"]


def measure(command: list[str], *, bare: bool = False) -> tuple[float, int, int]:
    """The seconds, the largest process's resident MiB and the status. A ``bare`` run takes a sandbox for granted."""
    variables = {name: value for name, value in os.environ.items() if bare or name != outcome.VARIABLE}
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=ROOT, env=variables, close_fds=False, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_maxrss >> 10, status


def added_seconds(machine: str, script: Path) -> float:
    """The median over interleaved pairs, after one to warm up. The working folder is this checkout."""
    command = [sys.executable, str(ROOT / "tests/python/dry/machine.py"), machine, *KEEL_RUN, "--dry-run", str(script)]
    return statistics.median([measure(command)[0] - measure(command, bare=True)[0] for _ in range(ROUNDS + 1)][1:])


def time_a_compiled_llama() -> None:
    with tempfile.TemporaryDirectory() as folder:
        code = (ROOT / "examples/llama.py").read_text().replace("while True:", "model.compile()\nwhile True:")
        (script := Path(folder, "llama.py")).write_text(code)
        for cache in ("cold", "warm"):
            command = ["env", f"XDG_CACHE_HOME={folder}", *KEEL_RUN, "--dry-run", "--steps", "3", str(script)]
            seconds, resident, status = measure(command)
            if status:
                raise SystemExit(f"{' '.join(command)} failed")
            print(f"llama.py compiled, with a {cache} cache: {seconds:.1f} s, {resident} MiB resident", flush=True)


def main() -> None:
    # Any user's process finds this file among its own descriptors.
    run_files.create(outcome.VARIABLE)
    os.environ[outcome.VARIABLE] = os.environ[outcome.VARIABLE].replace(str(os.getpid()), "self", 1)
    for name, flags in RUNS.items():
        command = [*KEEL_RUN, "--dry-run", "--steps", "3", *flags, str(ROOT / "examples" / name)]
        seconds, resident, status = measure(command)
        if status:
            raise SystemExit(f"{' '.join(command)} failed")
        print(f"{name}: {seconds:.1f} s, {resident} MiB resident", flush=True)
    time_a_compiled_llama()
    with tempfile.NamedTemporaryFile(suffix=".py") as file:
        (script := Path(file.name)).chmod(0o644)
        for name, code in STARTS.items():
            script.write_text(code)
            for machine in MACHINES:
                print(f"{name}, as {machine}: the sandbox adds {added_seconds(machine, script):.2f} s", flush=True)


if __name__ == "__main__":
    main()
