"""How much memory each policy wastes, how exactly the vendors' are followed, and what allocating costs."""

import argparse
import pickle
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from array import array
from pathlib import Path

import prediction
import torch
from gpt import GPT
from rich.console import Console
from rich.table import Table

import torch_keel  # noqa: F401
from keel._cli import _native
from keel._cli.memory import read_traces
from keel._memory import snapshot_file

keel = torch.get_device_module("keel")
console = Console(width=120, highlight=False)

CONFS = {"cuda": "policy:cuda", "expandable": "policy:cuda,expandable_segments:True", "compact": "policy:compact"}


def record(path: Path, lengths: list[int]) -> Path:
    """Trains a GPT on batches of these lengths."""
    keel.memory._record_memory_history(context=None, clear_history=True)
    model = GPT(vocabulary=8192, width=256, context=max(lengths)).to("keel")
    optimizer = torch.optim.AdamW(model.parameters())
    for length in lengths:
        optimizer.zero_grad()
        model.loss(torch.randint(8192, (4, length + 1), device="keel")).backward()
        optimizer.step()
    keel.memory._dump_snapshot(path)
    keel.memory._record_memory_history(None)
    return path


def print_waste(title: str, paths: list[Path]) -> None:
    table = Table("trace", *CONFS, title=f"{title}: peak reserved / smallest device, over peak requested")
    rows = []
    for path in paths:
        trace = read_traces(path)[0]
        rows.append([size / trace.peak_requested for conf in CONFS.values() for size in _native.run(trace.steps, conf)])
    rows.append([statistics.geometric_mean(column) for column in zip(*rows, strict=True)])
    for name, row in zip([*(path.stem for path in paths), "geometric mean"], rows, strict=True):
        table.add_row(name, *(f"{row[index]:.3f} / {row[index + 1]:.3f}" for index in range(0, len(row), 2)))
    console.print(table)


def count_instructions(steps: "array[int]", folder: Path) -> int:
    """Those of allocating and freeing under compact, with everything that they call."""
    (folder / "steps").write_bytes(steps.tobytes())
    code = (
        f"import array, sys; sys.path.append({str(Path(_native.__file__).parent)!r}); import _native; "
        "_native.predict(array.array('q', open(sys.argv[1], 'rb').read()), 'policy:compact', [], [])"
    )
    watched = [f"--toggle-collect=keel::memory::Allocator::{name}(*" for name in ("allocate", "free")]
    command = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/counts", *watched, sys.executable, "-S"]
    output = subprocess.run([*command, "-c", code, folder / "steps"], capture_output=True, text=True, check=True)
    return int(re.findall(r"Collected : (\d+)", output.stderr)[0])


def cost_of_a_pair(path: Path, folder: Path) -> str:
    """On a first pass over the trace, which also maps every page, and on a second with the cache warm."""
    trace = read_traces(path)[0]
    count, first = len(trace.allocations), trace.steps[:]
    freed = {block for size, block in zip(first[0::4], first[1::4], strict=True) if size == 0}
    for block in sorted(set(range(count)) - freed):
        first.extend((0, block, 0, 0))
    second = first[:]
    second[1::4] = array("q", (block + count for block in first[1::4]))
    cold = count_instructions(first, folder)
    return f"{(count_instructions(first + second, folder) - cold) / count:.0f} warm, {cold / count:.0f} cold"


def time_replay(path: Path, folder: Path) -> None:
    """Repeats a trace until it has a million events, and times the whole command."""
    snapshot = snapshot_file.load(path)
    events = snapshot["device_traces"][0]
    snapshot["device_traces"][0] = [dict(events[index % len(events)]) for index in range(1_000_000)]
    long = folder / "long.pickle"
    long.write_bytes(pickle.dumps(snapshot))
    keel = str(Path(sys.executable).with_name("keel"))
    for conf in CONFS.values():
        start = time.perf_counter()
        subprocess.run([keel, "memory", str(long), "--json", "--conf", conf], capture_output=True, check=True)
        console.print(f"keel memory, 1,000,000 events, {conf}: {time.perf_counter() - start:.1f} s")


def time_empty() -> None:
    def seconds(device: torch.device) -> float:
        return timeit.timeit(lambda: torch.empty(1024, device=device), number=50_000)

    shares = [seconds(torch.device("keel")) / seconds(torch.device("cpu")) for _ in range(21)]
    console.print(f"torch.empty of 4 KiB takes {statistics.median(shares):.2f} of the CPU's time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "traces", type=Path, help="a folder of snapshots; those from Ascend have names that start with npu"
    )
    public = sorted(parser.parse_args().traces.glob("*.pickle"))
    time_empty()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.manual_seed(0)
        own = [
            record(folder / "random lengths", torch.randint(32, 384, (24,)).tolist()),
            record(folder / "growing lengths", list(range(32, 384, 16))),
        ]
        print_waste("Recorded on Keel", own)
        time_replay(own[0], folder)
        if not public:
            return
        print_waste("Public traces", public)
        table = Table("trace", "addresses predicted", "instructions for an allocation and its free")
        for path in public:
            hits, total = prediction.match(snapshot_file.load(path), prediction.conf_of(path.name))
            cost = cost_of_a_pair(path, folder) if shutil.which("valgrind") else "needs valgrind"
            table.add_row(path.stem, f"{hits} of {total}", cost)
        console.print(table)


if __name__ == "__main__":
    main()
