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


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("every_sample"):
        pytest.skip("`make test-all` runs it")


@pytest.fixture(autouse=True)
def clean_device():
    """Each test starts seeded, and must leave no kernel error and a sound allocator."""
    torch.manual_seed(0)
    yield
    for index in range(torch.keel.device_count()):
        torch.keel.synchronize(index)
        torch_keel._C.check_memory_invariants(index)


def pytest_terminal_summary(terminalreporter):
    def count(*outcomes):
        reports = [report for outcome in outcomes for report in terminalreporter.stats.get(outcome, ())]
        return sum("::test_keel_does_what_a_gpu_does[" in report.nodeid for report in reports)

    if run := count("passed", "xfailed", "failed"):
        skipped = f" {count('skipped')} more need other packages." * bool(count("skipped"))
        terminalreporter.write_line(f"Keel is right in {count('passed')} of {run} CUDA cases.{skipped}")
