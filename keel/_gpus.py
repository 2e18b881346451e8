"""The models of GPU that ``--gpu`` knows."""

import csv
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Gpu:
    short_name: str
    name: str
    total_memory: int
    major: int
    minor: int
    sms: int
    threads_per_sm: int
    shared_kib_per_sm: int
    shared_kib_per_block: int
    l2_mib: int
    clock_mhz: int
    memory_clock_mhz: int
    memory_bus_bits: int
    source: str

    @property
    def capability(self) -> int:
        return 10 * self.major + self.minor


def all_gpus() -> list[Gpu]:
    lines = Path(__file__).with_name("gpus.csv").read_text().splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return [Gpu(**{column: _typed(text) for column, text in row.items()}) for row in rows]


def find_gpu(name: str) -> Gpu:
    """Finds a model by its short name or its full one. Letter case, spaces and punctuation do not count."""
    gpus = all_gpus()
    for gpu in gpus:
        if _letters(name) in (_letters(gpu.short_name), _letters(gpu.name)):
            return gpu
    raise ValueError(f"there is no GPU model {name!r}: expected one of {', '.join(gpu.short_name for gpu in gpus)}")


def chosen_gpu() -> Gpu | None:
    name = os.environ.get("KEEL_GPU", "").strip()
    try:
        return find_gpu(name) if name else None
    except ValueError as error:
        raise ValueError(f"KEEL_GPU: {error}") from None


def _typed(text: str) -> Any:
    return int(text) if text.isdigit() else text


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
