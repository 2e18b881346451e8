# expect: error Could not run|no CUDA|not implemented
# source: the dispatcher has no CUDA kernel for an operator that is registered for the CPU alone
import torch


@torch.library.custom_op("mine::twice", mutates_args=(), device_types="cpu")
def twice(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy() * 2)


print(twice(torch.ones(2, device="cuda")))
