"""Trains a small GPT on the Python manual, on Keel and on the CPU, and compares the two."""

import argparse
import copy
import time
from pydoc_data.topics import topics

from gpt import GPT
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

import torch
import torch_keel  # noqa: F401

CONTEXT, BATCH, WIDTH = 32, 8, 64
STEPS_PER_TURN = 20

keel = torch.get_device_module("keel")


class Trainer:
    """One copy of the model on one device."""

    def __init__(self, model: GPT, text: torch.Tensor, device: str) -> None:
        self.device = device
        self.model = copy.deepcopy(model).to(device)
        self.windows = text.to(device).unfold(0, CONTEXT + 1, 1)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-3)
        self.seconds = 0.0
        self.loss = float("nan")

    def train(self, batches: torch.Tensor) -> None:
        start = time.perf_counter()
        for batch in batches.to(self.device):
            self.optimizer.zero_grad()
            loss = self.model.loss(self.windows[batch])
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
    ours, cpu = Trainer(model, text, "keel"), Trainer(model, text, "cpu")

    console = Console(highlight=False)
    console.print(f"Training on {len(text):,} bytes of the Python manual. The two devices take turns.")
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, auto_refresh=False) as progress:
        task = progress.add_task("", total=steps)
        for batches in torch.randint(len(text) - CONTEXT, (steps, BATCH)).split(STEPS_PER_TURN):
            ours.train(batches)
            cpu.train(batches)
            progress.update(task, advance=len(batches), description=f"loss {ours.loss:.3f}", refresh=True)

    table = Table("device", "ms per step", "last loss")
    for trainer in (ours, cpu):
        table.add_row(trainer.device, f"{1000 * trainer.seconds / steps:.1f}", f"{trainer.loss:.6f}")
    console.print(table)
    console.print(f"Keel took [bold]{ours.seconds / cpu.seconds:.2f}[/] of the CPU's time.")
    peak, reserved = keel.max_memory_allocated() / 2**20, keel.max_memory_reserved() / 2**20
    console.print(f"Device memory peaked at {peak:.1f} MiB in tensors, within {reserved:.1f} MiB reserved.")
    console.print(f"The model writes: {ours.write('The statement ', 120)!r}", markup=False)


if __name__ == "__main__":
    main()
