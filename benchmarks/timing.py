"""Times two things in turn, in one process."""

import statistics
import time
from collections.abc import Callable

import torch

Call = Callable[[], object]


def seconds(call: Call, repetitions: int) -> float:
    start = time.perf_counter()
    for _ in range(repetitions):
        call()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return (time.perf_counter() - start) / repetitions


def ratio(call: Call, baseline: Call, repetitions: int = 1, rounds: int = 11) -> float:
    """The median of the rounds' ratios, after one round to warm up."""
    ratios = [seconds(call, repetitions) / seconds(baseline, repetitions) for _ in range(rounds + 1)]
    return statistics.median(ratios[1:])
