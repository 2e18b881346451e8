"""The numbers on which arithmetic goes wrong first. They are the same on every machine and release."""

import math
import random

import torch

COUNT = 2048

_POOL = 32
_REALS = (0.0, 1.0, 0.5, 1.5, 2.5, 1 / 3, 255.5, 65519.0, 2.0**31, 2.0**63, 1e-7, math.inf)


def _reals(dtype: torch.dtype, seeded: random.Random) -> torch.Tensor:
    limits = torch.finfo(dtype)
    sizes = [*_REALS, limits.max, limits.tiny, limits.tiny / 4]
    pool = [*sizes, *(-size for size in sizes), math.nan, 2.0**32]
    others = [seeded.uniform(-2, 2) * 2.0 ** seeded.randint(-26, 17) for _ in range(COUNT)]
    return torch.tensor(pool + others, dtype=torch.float64).to(dtype)


def _integers(dtype: torch.dtype, seeded: random.Random) -> torch.Tensor:
    top = 1 << (8 * dtype.itemsize - 1)
    sizes = [1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 64, 255, 256, (1 << 24) + 1, top - 1]
    pool = [0, -top, *sizes, *(-size for size in sizes)]
    others = [seeded.randrange(-(1 << 63), 1 << 63) >> seeded.randrange(64) for _ in range(COUNT)]
    return torch.tensor(pool + others).to(dtype)


def edges(dtype: torch.dtype, operand: int = 0) -> torch.Tensor:
    """In the first half, operands 0 and 1 pair each edge with each. The second half is random."""
    seeded = random.Random(operand)
    numbers = (_reals if dtype.is_floating_point else _integers)(dtype, seeded)
    places = [(n % _POOL, n // _POOL, seeded.randrange(_POOL))[min(operand, 2)] for n in range(_POOL * _POOL)]
    return numbers[[*places, *range(_POOL, _POOL + COUNT - len(places))]]
