"""Trains under every kind of stress at once, and fails if memory, threads or descriptors grow."""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from footprint import keel, resident_mebibytes
from gpt import GPT
from torch.utils.data import DataLoader, TensorDataset

# How far the last third's median may be above the middle third's. The first third is the warm-up.
ALLOWED = {"resident MiB": 16, "allocated MiB": 0, "pinned MiB": 2, "threads": 0, "descriptors": 0}


def levels() -> dict[str, float]:
    return {
        "resident MiB": resident_mebibytes(),
        "allocated MiB": keel.memory_allocated() / 2**20,
        "pinned MiB": keel.host_memory_stats()["allocated_bytes.current"] / 2**20,
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
    }


def prefetched(data: TensorDataset) -> Iterator[torch.Tensor]:
    """Batches of random lengths from new workers, each uploaded on a new side stream."""
    for (batch,) in DataLoader(data, batch_size=8, shuffle=True, num_workers=2, pin_memory=True):
        with keel.Stream() as side:
            tokens = batch.to("keel", non_blocking=True)
        keel.current_stream().wait_stream(side)
        tokens.record_stream(keel.current_stream())
        yield tokens[:, : random.randint(8, 65)]


def epoch(model: GPT, optimizer: torch.optim.Optimizer, data: TensorDataset, checkpoint: Path) -> int:
    """Returns how many steps ran out of memory."""
    failures = 0
    for tokens in prefetched(data):
        squeezed = random.random() < 0.1
        if squeezed or random.random() < 0.05:
            keel.empty_cache()
        if squeezed:
            limit = keel.memory_reserved() + random.randrange(8 << 20)
            keel.set_per_process_memory_fraction(limit / keel.mem_get_info()[1])
        try:
            torch.autograd.backward(model.loss(tokens))
            optimizer.step()
        except torch.OutOfMemoryError:
            failures += 1
        keel.set_per_process_memory_fraction(1.0)
        optimizer.zero_grad()
    torch.save([model.state_dict(), optimizer.state_dict()], checkpoint)
    weights, state = torch.load(checkpoint)
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    end = time.monotonic() + 60 * parser.parse_args().minutes
    random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model, data = GPT(512, 64, 64, blocks=2).to("keel"), TensorDataset(torch.randint(512, (512, 65)))
    optimizer = torch.optim.AdamW(model.parameters())
    torch.autograd.backward(model.loss(data[:1][0].to("keel")))
    optimizer.step()  # PyTorch's optimizers do not survive running out of memory while they make their state.
    samples: list[dict[str, float]] = []
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < end or len(samples) < 6:
            failures += epoch(model, optimizer, data, Path(folder, "checkpoint.pt"))
            keel.synchronize()
            keel.empty_cache()
            samples.append(levels())

    print(f"{len(samples)} epochs, {failures} out-of-memory errors, {len(keel.sanitizer.reports())} races")
    grown, third = [], len(samples) // 3
    for name, allowed in ALLOWED.items():
        middle, last = (statistics.median(s[name] for s in part) for part in (samples[third:-third], samples[-third:]))
        print(f"{name}: {middle:g} in the middle third, {last:g} in the last")
        grown += [name] * (last > middle + allowed)
    if grown:
        raise SystemExit(f"these grew: {', '.join(grown)}")


if __name__ == "__main__":
    main()
