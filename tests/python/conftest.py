import os

for name in [name for name in os.environ if name.startswith("KEEL_") and not name.startswith("KEEL_TEST_")]:
    del os.environ[name]
os.environ["KEEL_DEVICES"] = "2"
os.environ["KEEL_KERNELS"] = os.environ.get("KEEL_TEST_KERNELS", "")

import pytest  # noqa: E402
import torch  # noqa: E402

import torch_keel  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--every-sample", action="store_true", help="run all of PyTorch's databases, not a seeded part")


@pytest.fixture(autouse=True)
def clean_device():
    """Each test starts seeded, and must leave no kernel error and a sound allocator."""
    torch.manual_seed(0)
    yield
    for index in range(torch.keel.device_count()):
        torch.keel.synchronize(index)
        torch_keel._C.check_memory_invariants(index)
