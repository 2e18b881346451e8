"""Trains a small GPT on the Python manual, on Keel and on the CPU, and compares the two."""

import argparse
import copy
import itertools
import time
from collections.abc import Iterable, Iterator
from pydoc_data.topics import topics

import torch
from gpt import GPT
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from torch.utils.data import DataLoader, TensorDataset

import torch_keel  # noqa: F401

CONTEXT, BATCH, WIDTH = 32, 8, 64
STEPS_PER_TURN = 20

keel = torch.get_device_module("keel")


def prefetched(batches: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Uploads each pinned batch on a side stream, while the device is still working on the steps before."""
    side = keel.Stream()
    for batch in batches:
        with keel.stream(side):
            uploaded = batch.to("keel", non_blocking=True)
        keel.current_stream().wait_stream(side)
        uploaded.record_stream(keel.current_stream())  # Or the side stream could reuse its memory too early.
        yield uploaded


class Trainer:
    """One copy of the model on one device."""

    def __init__(self, model: GPT, text: torch.Tensor, starts: list[list[int]], device: str) -> None:
        self.device = device
        self.model = copy.deepcopy(model).to(device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-3)
        windows = TensorDataset(text.unfold(0, CONTEXT + 1, 1))
        batches = (batch for (batch,) in DataLoader(windows, batch_sampler=starts, pin_memory=device == "keel"))
        self.batches = prefetched(batches) if device == "keel" else batches
        self.seconds = 0.0
        self.loss = float("nan")

    def train(self, steps: int) -> None:
        start = time.perf_counter()
        for batch in itertools.islice(self.batches, steps):
            self.optimizer.zero_grad()
            loss = self.model.loss(batch)
            loss.backward()
            self.optimizer.step()
        self.loss = loss.item()  # This waits for the device, so the time covers all its work.
        self.seconds += time.perf_counter() - start

    @torch.no_grad()
    def write(self, prompt: str, length: int) -> str:
        tokens = torch.tensor([list(prompt.encode())], device=self.device)
        for _ in range(length):
            odds = (self.model(tokens[:, -CONTEXT:])[:, -1] / 0.6).softmax(-1)
            tokens = torch.cat([tokens, odds.multinomial(1)], dim=1)
        return bytes(tokens[0].tolist()).decode(errors="replace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600)
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")

    torch.manual_seed(0)
    text = torch.tensor(list(" ".join(" ".join(topics.values()).split()).encode()))
    model = GPT(vocabulary=256, width=WIDTH, context=CONTEXT)
    starts = torch.randint(len(text) - CONTEXT, (steps, BATCH)).tolist()
    ours, cpu = Trainer(model, text, starts, "keel"), Trainer(model, text, starts, "cpu")

    console = Console(highlight=False)
    console.print(f"Training on {len(text):,} bytes of the Python manual. The two devices take turns.")
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, auto_refresh=False) as progress:
        task = progress.add_task("", total=steps)
        for done in range(0, steps, STEPS_PER_TURN):
            turn = min(STEPS_PER_TURN, steps - done)
            ours.train(turn)
            cpu.train(turn)
            progress.update(task, advance=turn, description=f"loss {ours.loss:.3f}", refresh=True)

    table = Table("device", "ms per step", "last loss")
    for trainer in (ours, cpu):
        table.add_row(trainer.device, f"{1000 * trainer.seconds / steps:.1f}", f"{trainer.loss:.6f}")
    console.print(table)
    console.print(f"Keel took [bold]{ours.seconds / cpu.seconds:.2f}[/] of the CPU's time.")
    peak, reserved = keel.max_memory_allocated() / 2**20, keel.max_memory_reserved() / 2**20
    console.print(f"Device memory peaked at {peak:.1f} MiB in tensors, within {reserved:.1f} MiB reserved.")
    console.print(f"The model writes: {ours.write('The statement ', 60)!r}", markup=False, soft_wrap=True)


if __name__ == "__main__":
    main()
