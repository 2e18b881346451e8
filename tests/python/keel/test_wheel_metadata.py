"""A wheel requires exactly the PyTorch releases that it has extensions for."""

import email
import sys

import pytest
import torch
from packaging.requirements import Requirement
from support import ROOT, run

INSTALLED = torch.__version__.partition("+")[0]
RELEASES = {INSTALLED, *(f"2.{minor}.{patch}" for minor in range(10, 17) for patch in range(3))}


@pytest.mark.parametrize("named", ["", "2.14.1", "2.14.1 2.11.0 2.12.1", "2.12.0 2.12.1 2.13.0 2.15.0"])
def test_the_metadata_admits_the_releases_that_were_built_for(named, tmp_path):
    code = "import sys, scikit_build_core.build as backend; backend.prepare_metadata_for_build_wheel(sys.argv[1])"
    run([sys.executable, "-c", code, tmp_path], cwd=ROOT, KEEL_WHEEL_RELEASES=named)
    metadata = email.message_from_string(next(tmp_path.glob("*/METADATA")).read_text())
    listed = [Requirement(each) for each in metadata.get_all("Requires-Dist")]
    required = {each.name: each.specifier for each in listed if not each.marker}
    assert required.keys() == {"torch", "rich", "expecttest"}
    assert [(each.name, str(each.marker)) for each in listed if each.marker] == [("triton", 'extra == "triton"')]
    for build in ("", "+cpu"):
        admitted = {release for release in RELEASES if release + build in required["torch"]}
        assert admitted == set(named.split() or [INSTALLED])
