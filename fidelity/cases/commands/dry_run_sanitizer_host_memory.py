# expect: ok
# gpu: h100
# flags: --dry-run --sanitize
# only: keel
# source: README: a dry run needs none of the memory. With --sanitize too, a copy from pinned memory must not take its
#   size of the host's RAM. Reduced from SDXL with diffusers' group offloading.
import torch


def resident():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("RssAnon"))


weights = [torch.empty(8 << 20, dtype=torch.half).normal_().pin_memory() for _ in range(32)]
before = resident()
copies = [each.to("cuda", non_blocking=True) for each in weights]
torch.cuda.synchronize()
assert resident() - before < 128 << 20, f"{(resident() - before) >> 20} MiB"
