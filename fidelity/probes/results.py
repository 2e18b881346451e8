"""Prints a checksum of the results of each line in instructions.txt or values.txt.

The first argument is such a file. A second names a file in which to save the results, to see where two machines differ.
"""

import json
import random
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import torch
from edges import edges
from instructions import run_instruction
from samples import tensors_in


def expansions(line: str) -> Iterator[str]:
    """A comma before a space does not end an alternative."""
    if not (braces := re.search(r"{(.*?)}", line)):
        yield line
        return
    for choice in re.split(r",(?! )", braces[1]):
        yield from expansions(line[: braces.start()] + choice + line[braces.end() :])


def lines_of(path: Path) -> list[str]:
    return [each for line in path.read_text().splitlines() if line and line[0] != "#" for each in expansions(line)]


def ties(*sizes: int) -> torch.Tensor:
    digits = bytearray(random.Random(0).randbytes(torch.Size(sizes).numel()))
    return (torch.frombuffer(digits, dtype=torch.uint8) % 5).view(sizes).float().cuda()


NAMES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)} | {
    "torch": torch,
    "F": torch.nn.functional,
    "e": lambda *arguments: edges(*arguments).cuda(),
    "empty": lambda dtype, *sizes: torch.empty(sizes, dtype=dtype, device="cuda"),
    "ties": ties,
}


def run_call(line: str) -> list[torch.Tensor]:
    torch.manual_seed(0)
    results = [result.detach().cpu() for result in tensors_in(eval(line, NAMES))]
    return [*results, torch.tensor([torch.cuda.default_generators[0].get_offset()])]


def checksum(results: list[torch.Tensor]) -> str:
    """All NaNs count as one, since their bits vary with the compiler."""
    total = 0
    for result in results:
        plain = result.masked_fill(result.isnan(), torch.nan) if result.is_floating_point() else result
        total = zlib.crc32(plain.contiguous().view(-1).view(torch.uint8).numpy().tobytes(), total)
    return f"{total:08x}"


def main(path: Path, saved: Path | None = None) -> None:
    run = run_instruction if path.stem == "instructions" else run_call
    answers, kept = {}, {}
    torch.ones(1, device="cuda")
    for line in lines_of(path):
        try:
            results = run(line)
        except Exception as error:
            answers[line] = f"{type(error).__name__}: {str(error).splitlines()[0]}"[:200]
            continue
        answers[line] = checksum(results)
        if saved:
            kept[line] = [result.flatten()[-4096:].clone() for result in results]
    print("\n" + json.dumps(answers))
    if saved:
        torch.save(kept, saved)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
