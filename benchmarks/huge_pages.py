"""What transparent huge pages gain: a step's time with them, as a ratio to Keel without them."""

import ctypes
import statistics

from speed import Setting, contender

PR_SET_THP_DISABLE = 41


def forbid_huge_pages(forbidden: bool) -> None:
    """For the processes that are started from now on."""
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, int(forbidden), 0, 0, 0)


def main() -> None:
    for name in ("medium-gpt", "cnn"):
        forbid_huge_pages(True)
        with contender(name, "keel", Setting(threads=1), {}) as without:
            forbid_huge_pages(False)
            with contender(name, "keel", Setting(threads=1), {}) as huge:
                ratios = [huge() / without() for _ in range(8)][1:]
        print(f"{name}: {statistics.median(ratios):.2f} times as long with huge pages")


if __name__ == "__main__":
    main()
