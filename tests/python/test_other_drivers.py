"""A driver loaded by path, built from the installed header alone."""

import subprocess
from pathlib import Path

import pytest
from support import run_python

from torch_keel import _C

PACKAGE = Path(_C.__file__).parent

# The host driver with something taken away.
SOURCE = """
#include <dlfcn.h>
#include <keel/driver.h>

const KeelDriver* keel_driver(void) {
  static KeelDriver table;
  const KeelDriver* (*host)(void);
  *(void**)&host = dlsym(dlopen(HOST, RTLD_NOW), "keel_driver");
  table = *host();
  CHANGE;
  return &table;
}
"""


@pytest.fixture
def build(tmp_path):
    def driver_with(change):
        library = tmp_path / "driver.so"
        flags = ["-std=c99", "-pedantic-errors", "-shared", "-fPIC", f"-I{PACKAGE / 'include'}"]
        definitions = [f'-DHOST="{PACKAGE / "libkeel_driver_host.so"}"', f"-DCHANGE={change}"]
        subprocess.run(
            ["cc", *flags, *definitions, "-xc", "-", "-o", library, "-ldl"], input=SOURCE.encode(), check=True
        )
        return str(library)

    return driver_with


def test_without_the_extensions_memory_comes_in_segments_and_buckets(build):
    run_python(
        """
        x = torch.ones(3000).pin_memory().to("keel", non_blocking=True)
        assert (x @ x).item() == 3000
        assert torch.keel.memory_stats()["segment.all.current"] == 1
        assert torch.keel.host_memory_stats()["allocated_bytes.current"] == 16384
        """,
        KEEL_DRIVER=build("table.struct_size = offsetof(KeelDriver, virtual_memory)"),
    )


@pytest.mark.parametrize(
    ("change", "cause"), [("table.major = 9", "major version 9"), ("table.capabilities = 0", "cannot be addressed")]
)
def test_a_driver_that_cannot_be_used_is_refused_at_import(build, change, cause):
    assert cause in run_python("", status=1, KEEL_DRIVER=build(change)).stderr
