"""What the sanitizer and --gpu cost, as ratios to plain Keel, and the sanitizer's memory over a long run."""

import os
import subprocess
import sys

from speed import cost_of

# The host never waits for the device, so the sanitizer can forget nothing on those grounds.
LONG_RUN = """
import torch
from footprint import keel, resident_mebibytes
rows, main, side = torch.ones(2_000_000, device="keel"), keel.current_stream(), keel.Stream()
pinned, levels = torch.ones(1, pin_memory=True), []
for index in range(250_000):
    rows[2 * index].copy_(pinned[0], non_blocking=True)
    side.wait_stream(main)
    with side:
        rows[2 * index].neg().neg()
    main.wait_stream(side)
    rows[2 * index].neg_()
    if index % 25_000 == 24_999:
        levels.append(resident_mebibytes())
print(f"resident memory after 10^5 and 10^6 checked launches: {levels[0]:.1f} and {levels[-1]:.1f} MiB")
"""


def main() -> None:
    for name in ("add", "small-gpt", "medium-gpt"):
        print(f"{name}: {cost_of(name, 'keel', {'KEEL_SANITIZE': '1'})[0]:.2f} times as long with the sanitizer")
        ratio, extra = cost_of(name, "cuda", {"KEEL_GPU": "h100"})
        print(f"{name}: {ratio:.2f} times as long under --gpu" + f", {extra * 1e6:+.0f} ns each" * (name == "add"))
    environment = os.environ | {"KEEL_SANITIZE": "1"}
    subprocess.run([sys.executable, "-c", LONG_RUN], cwd=os.path.dirname(__file__), env=environment, check=True)


if __name__ == "__main__":
    main()
