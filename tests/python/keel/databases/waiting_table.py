"""Writes the docs page of operators that wait, from a run of every float32 sample in the OpInfo database."""

import sys
import warnings
from collections import defaultdict
from pathlib import Path

import torch
from harness import operators
from known import WAITS
from test_operators import call, check

INTRODUCTION = """\
# Operators that wait

Nearly every operator returns without waiting for its stream, on its first call too. These are the ones that
wait, with the entries of PyTorch's OpInfo database that reach them in at least one float32 sample.
`make docs/waiting-operators.md` generates this page.

| ATen operator | Why it waits | Reached by |
|---|---|---|
"""

OTHERS = """\
These calls also wait every time:

| Call | Why it waits |
|---|---|
| A `non_blocking` upload of over 64 KiB from pageable memory | The program may change its source at once. |
| Another library's CPU kernel | Nothing says whether its shapes depend on values, and it may be Python. |
| One on a sparse or a strided nested tensor | Its shape is itself data. |
| One that resizes a tensor other than an `out` one, as `addbmm_` may | A plan holds one layout for each operand. |
| A wrong one that has no shape function | Only a run on the real values tells its error from one of the stand-ins'. |

A chip would not wait for most of these. So they order nothing for the sanitizer, and if one keeps ranks from going on,
the message says that Keel is the cause.
"""


def main():
    warnings.simplefilter("ignore")
    reached = defaultdict(set)
    for op in (case.values[0] for case in operators("results") if not case.marks):
        for sample in op.sample_inputs("cpu", torch.float32) if op.supports_dtype(torch.float32, "cpu") else ():
            for name in check(op, sample, call(op)):
                reached[name].add(op.name)
    rows = [
        f"| `{name}` | {why} | {', '.join(f'`{op}`' for op in sorted(reached[name]))} |\n"
        for name, why in WAITS.items()
    ]
    Path(sys.argv[1]).write_text(INTRODUCTION + "".join(rows) + "\n" + OTHERS)


if __name__ == "__main__":
    main()
