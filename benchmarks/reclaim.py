"""An allocation's time with lazy reclaim, as a share of its time without, while freed blocks wait for busy streams."""

import statistics
import timeit

import torch

import torch_keel  # noqa: F401

keel = torch.get_device_module("keel")
BUSY_SECONDS = 3


def seconds(is_lazy: bool) -> float:
    keel.memory._set_allocator_settings(f"multi_stream_lazy_reclaim:{is_lazy}")
    return timeit.timeit(lambda: torch.UntypedStorage(1024, device="keel"), number=1000)


def main() -> None:
    for count in (1, 8, 32):
        for stream in [keel.Stream() for _ in range(count)]:
            with stream:
                keel.sleep(BUSY_SECONDS)
            torch.empty(256, device="keel").record_stream(stream)
        share = statistics.median([seconds(True) / seconds(False) for _ in range(102)][1:])
        print(f"{count} busy streams: a lazy allocation takes {share:.2f} of the time")
        keel.synchronize()


if __name__ == "__main__":
    main()
