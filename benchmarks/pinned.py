"""Pinned memory: what the two modes hold and cost, copy bandwidth, overlap, and the effect of forked workers."""

import collections
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import torch
from workloads import WORKLOADS

import torch_keel  # noqa: F401

keel = torch.get_device_module("keel")

MIB = 1 << 20
MODES = {"expandable": "policy:compact", "bucketed": "pin_memory_expandable_segments:False"}


def pin(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


def seconds(action: Callable[[], object]) -> float:
    keel.synchronize()
    start = time.perf_counter()
    action()
    keel.synchronize()
    return time.perf_counter() - start


def share(action: Callable[[], object], baseline: Callable[[], object], rounds: int = 15) -> float:
    return statistics.median([seconds(action) / seconds(baseline) for _ in range(rounds + 1)][1:])


def held_over_asked(sizes: list[int], in_flight: int) -> float:
    """The peak held over the peak asked for, when each batch lives until `in_flight` later ones have been pinned."""
    keel.host_empty_cache()
    keel.reset_peak_host_memory_stats()
    batches: collections.deque[torch.Tensor] = collections.deque()
    asked = 0
    for size in sizes:
        batches.append(pin(size))
        asked = max(asked, sum(batch.numel() for batch in batches))
        if len(batches) > in_flight:
            batches.popleft()
    return int(keel.host_memory_stats()["allocated_bytes.peak"]) / asked


def mapped_so_far() -> float:
    return float(keel.host_memory_stats()["allocated_bytes.allocated"])


def cycle(threads: int) -> float:
    def work() -> None:
        target = torch.empty(4096, dtype=torch.uint8, device="keel")
        for _ in range(20_000 // threads):
            target.copy_(pin(4096), non_blocking=True)

    def run() -> None:
        workers = [threading.Thread(target=work) for _ in range(threads)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    return seconds(run)


def serve() -> None:
    """Answers each line of input in this process's mode."""
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(globals()[name](*arguments), flush=True)


def compare_modes() -> None:
    servers = {
        mode: subprocess.Popen(
            [sys.executable, __file__, "serve"],
            env=os.environ | {"KEEL_ALLOC_CONF": conf},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for mode, conf in MODES.items()
    }

    def ask(mode: str, *request: object) -> float:
        server = servers[mode]
        assert server.stdin
        assert server.stdout
        print(json.dumps(request), file=server.stdin, flush=True)
        return float(server.stdout.readline())

    sizes = random.Random(0).choices(range(8 * MIB, 64 * MIB), k=500)
    for mode in MODES:
        print(f"{mode}: one request of 520 MiB holds {ask(mode, 'held_over_asked', [520 * MIB], 1):.3f}x")
        before, held = ask(mode, "mapped_so_far"), ask(mode, "held_over_asked", sizes, 8)
        fresh = (ask(mode, "mapped_so_far") - before) / sum(sizes)
        print(
            f"{mode}: batches of 8 to 64 MiB, 8 in flight, hold {held:.3f}x; {fresh:.1%} of their bytes are new pages"
        )
    for threads in (1, 4):
        shares = [ask("expandable", "cycle", threads) / ask("bucketed", "cycle", threads) for _ in range(16)][1:]
        print(f"allocate, copy and free, {threads} thread(s): {statistics.median(shares):.2f} of the bucketed time")
    for server in servers.values():
        server.communicate()


def measure_copies() -> None:
    torch.set_num_threads(1)
    host, target = pin(64 * MIB).fill_(1), torch.zeros(64 * MIB, dtype=torch.uint8, device="keel")
    plain = pin(64 * MIB).fill_(0).numpy()

    def copy() -> None:
        for _ in range(4):
            target.copy_(host, non_blocking=True)

    def memcpy() -> None:
        for _ in range(4):
            plain[:] = host.numpy()

    print(f"a 64 MiB copy reaches {1 / share(copy, memcpy):.2f} of memcpy's bandwidth")

    x, side = torch.randn(256, 256, device="keel"), keel.Stream()
    products = round(100 * share(copy, lambda: [x @ x for _ in range(100)], rounds=5))

    def both(copy_stream: torch.Stream) -> None:
        with keel.stream(copy_stream):
            copy()
        for _ in range(products):
            x @ x

    overlap = share(lambda: both(side), lambda: both(keel.current_stream()))
    print(f"a copy beside equal compute takes {overlap:.2f} of the two in turn")


def measure_forks() -> None:
    step = WORKLOADS["medium-gpt"].build("keel")
    step()
    shares = []
    for _ in range(7):
        alone = seconds(step)
        workers = [multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,)) for _ in range(4)]
        for worker in workers:
            worker.start()
        shares.append(seconds(step) / alone)
        for worker in workers:
            worker.kill()
            worker.join()
    print(f"the medium GPT step just after forking 4 workers takes {statistics.median(shares):.2f} of its usual time")


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        serve()
    else:
        compare_modes()
        measure_forks()
        measure_copies()
