"""A new vendor's path: every command of docs/porting.md, up to a model whose products run in the example library."""

import os
import re
import sys
from pathlib import Path

from support import run

ROOT = Path(__file__).parents[4]


def test_the_guide_can_be_followed_to_its_end(tmp_path):
    guide = (ROOT / "docs/porting.md").read_text()
    steps = guide[guide.index("## 1.") : guide.index("## What is routed")]
    # The conformance program's own build takes a minute, and the C++ tests make it.
    blocks = [block for block in re.findall(r"```sh\n(.*?)```", steps, re.DOTALL) if "KEEL_TORCH=OFF" not in block]
    script = "".join(blocks).replace("/tmp/", f"{tmp_path}/")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    output = run(["bash", "-ec", script], cwd=ROOT, PATH=path).stdout
    assert re.search(r"([3-9]) of the \1 operators that reached the library agree", output)
    served, products = re.search(
        r"The library served (\d+) launches, and the model has (\d+) products", output
    ).groups()
    assert served == products != "0"
