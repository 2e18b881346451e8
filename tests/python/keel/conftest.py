import pytest
import torch


@pytest.fixture(autouse=True)
def clean_device():
    """Each test starts seeded, and must leave no kernel error and a sound allocator."""
    from torch_keel import _C

    torch.manual_seed(0)
    yield
    for index in range(torch.keel.device_count()):
        torch.keel.synchronize(index)
        _C.check_memory_invariants(index)
