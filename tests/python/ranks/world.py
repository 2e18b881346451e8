"""Importing this on a rank joins its job. The process that only names the tests has no job to join."""

import datetime
import os

import torch
import torch.distributed as dist
from launcher import IS_RANK

RANK, SIZE = (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if IS_RANK else (0, 1)
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE

if IS_RANK:
    torch.keel.set_device(RANK % torch.keel.device_count())
    dist.init_process_group(
        init_method=os.environ["STORE"], rank=RANK, world_size=SIZE, timeout=datetime.timedelta(seconds=120)
    )


def share_of(rank, *shape, dtype=torch.float32):
    """What that rank holds, on the CPU. Sums and products of these are exact in every type."""
    values = torch.randint(1, 4, shape, generator=torch.Generator().manual_seed(rank))
    return (values > 1) if dtype == torch.bool else values.to(dtype)


def shares(*shape, dtype=torch.float32):
    return [share_of(rank, *shape, dtype=dtype) for rank in range(SIZE)]


def mine(*shape, dtype=torch.float32):
    return share_of(RANK, *shape, dtype=dtype).keel()


def blank(*shape):
    return torch.zeros(shape, device="keel")
