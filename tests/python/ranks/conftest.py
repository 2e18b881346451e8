"""Runs each test that uses the fixture `job` on every rank of a job, in step.

A rank is a pytest process too. It collects the same tests, and runs whichever the first process names.
"""

import os
import subprocess

import pytest
from launcher import IS_RANK, Ranks, serve
from support import slow

JOBS = {"two_ranks": (2, "2"), "four_ranks": (4, "1"), "two_machines": (4, "1")}  # The numbers of ranks and of devices.


def pytest_generate_tests(metafunc):
    if "job" in metafunc.fixturenames:
        # Training on four ranks adds little to training on two, and each rank takes seconds to import it.
        four = slow("four_ranks") if metafunc.module.__name__ == "test_training" else "four_ranks"
        machines = ["two_machines"] if metafunc.definition.get_closest_marker("across_machines") else []
        metafunc.parametrize("job", ["two_ranks", four, *machines], indirect=True)


def tests_of_jobs(items):
    return [item for item in items if "job" in item.fixturenames]


def pytest_collection_modifyitems(items):
    for item in [] if IS_RANK else tests_of_jobs(items):
        item.fixturenames = ["job"]  # The ranks set up the others.


@pytest.fixture(scope="session")
def job(request):
    if IS_RANK:
        yield None
        return
    size, devices = JOBS[request.param]
    machines = request.getfixturevalue("two_machines") if request.param == "two_machines" else {}
    wanted = [item for item in tests_of_jobs(request.session.items) if not item.get_closest_marker("skip")]
    files = {item.path for item in wanted if item.callspec.params["job"] == request.param}
    ranks = Ranks(sorted(files), size, KEEL_TEST_DEVICES=devices, **machines)
    yield ranks
    ranks.finish()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if ranks := pyfuncitem.funcargs.get("job"):
        ranks.run(pyfuncitem.nodeid)
        return True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    if IS_RANK:
        serve(session)
        return True
    return None


@pytest.fixture(scope="session")
def two_machines():
    """Two network namespaces with a cable between them, and two ranks in each."""
    names = [f"keel-{os.getpid()}-{index}" for index in (0, 1)]
    script = "\n".join(
        [
            *(f"ip netns add {name}" for name in names),
            f"ip link add cable netns {names[0]} type veth peer name cable netns {names[1]}",
            *(f"ip -n {name} address add 10.0.0.{index + 1}/24 dev cable" for index, name in enumerate(names)),
            *(f"ip -n {name} link set {link} up" for name in names for link in ("lo", "cable")),
        ]
    )
    try:
        if subprocess.run(["sh", "-ec", script], capture_output=True, check=False).returncode != 0:
            pytest.skip("this needs `ip`, and the right to make network namespaces")
        yield {"machine_of": lambda rank: ["ip", "netns", "exec", names[rank // 2]], "GLOO_SOCKET_IFNAME": "cable"}
    finally:
        subprocess.run(
            ";".join(f"ip netns delete {name}" for name in names), shell=True, capture_output=True, check=False
        )
