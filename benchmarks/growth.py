"""How many times as long ten times the work takes. Run it with the sanitizer and a GPU model."""

import os
import tempfile
from pathlib import Path

import torch
from timing import Call, ratio

import torch_keel  # noqa: F401

keel = vars(torch)["keel"]
FOLDER = tempfile.TemporaryDirectory()


def fused_adamw(count: int) -> Call:
    weights = [torch.ones(4, device="cuda", requires_grad=True) for _ in range(count)]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    return torch.optim.AdamW(weights, fused=True).step


def rows_into_a_pinned_buffer(count: int) -> Call:
    result, log = torch.ones(16, device="cuda"), torch.empty(count, 16, pin_memory=True)

    def collect() -> None:
        for row in range(count):
            log[row].copy_(result, non_blocking=True)

    return collect


def two_streams_on_alternate_columns(count: int) -> Call:
    matrix, streams = torch.ones(8, count, device="cuda"), (keel.Stream(), keel.Stream())
    keel.synchronize()

    def update() -> None:
        for column in range(count):
            with streams[column % 2]:
                matrix[:, column].neg_()

    return update


def reports_on_separate_lines(count: int) -> Call:
    program = Path(tempfile.mkdtemp(dir=FOLDER.name), "racy.py")
    race_once = "def race():\n    shared.neg_()\n    with side: shared.neg_()\nrace()\n"
    program.write_text(race_once * count)
    code = compile(program.read_text(), str(program), "exec")

    def race() -> None:
        with open(os.devnull, "w") as nowhere:
            errors = os.dup(2)
            os.dup2(nowhere.fileno(), 2)
            exec(code, {"shared": torch.ones(1, device="cuda"), "side": keel.Stream()})
            os.dup2(errors, 2)
            os.close(errors)
        keel.sanitizer.clear()

    return race


def indexed_writes_to_an_empty_buffer(count: int) -> Call:
    row, slots = torch.ones(1, 64, device="cuda"), torch.randperm(count, device="cuda")

    def fill() -> None:
        buffer = torch.empty(200 * count, 64, device="cuda")
        for index in range(count):
            buffer[slots[index : index + 1]] = row

    return fill


def main() -> None:
    for build, count in (
        (fused_adamw, 400),
        (rows_into_a_pinned_buffer, 2000),
        (two_streams_on_alternate_columns, 400),
        (reports_on_separate_lines, 200),
        (indexed_writes_to_an_empty_buffer, 300),
    ):
        growth = ratio(build(10 * count), build(count), rounds=5)
        print(f"{build.__name__.replace('_', ' ')}, {count} to {10 * count}: {growth:.1f} times as long")


if __name__ == "__main__":
    main()
