"""A captured transformer block's time, as a share of its eager time on the device."""

import statistics
import time
from collections.abc import Callable

import torch
from gpt import Block

import torch_keel  # noqa: F401

keel = torch.get_device_module("keel")


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(500):
        call()
    keel.synchronize()
    return (time.perf_counter() - start) / 500


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(1)
    block, graph = Block(width=64, heads=4).to("keel"), keel.Graph()
    inputs = torch.randn(1, 4, 64, device="keel"), torch.ones(4, 4, dtype=torch.bool, device="keel").triu(1)
    block(*inputs)
    with keel.graph(graph):
        block(*inputs)
    times = [(seconds(graph.replay), seconds(lambda: block(*inputs))) for _ in range(12)][1:]
    share = statistics.median(replay / eager for replay, eager in times)
    print(
        f"a replay takes {statistics.median(replay for replay, _ in times) * 1e6:.0f} us, {share:.2f} of the eager time"
    )


if __name__ == "__main__":
    main()
