"""What ``nvidia-smi`` and ``npu-smi`` share: their box of three columns, and the run's capacity."""

import os
from collections.abc import Sequence

from keel._cli import _native


def given_mib() -> int:
    """Returns what ``--memory`` has set, or 0."""
    return _native.read_variable("KEEL_MEMORY", os.environb.get(b"KEEL_MEMORY", b""))[1] >> 20


def row(columns: Sequence[int], *cells: str) -> str:
    """A single cell spans all the columns."""
    widths = columns if len(cells) > 1 else (sum(columns) + 2,)
    return "|" + "|".join(f" {cell}".ljust(width) for cell, width in zip(cells, widths, strict=True)) + "|"


def rule(columns: Sequence[int], stroke: str) -> str:
    return "+" + "+".join(stroke * width for width in columns) + "+"
