"""Seeded random kernels give the results of Triton's own interpreter. KERNELS sets their number.

The floats hold small whole numbers, so that the order of a sum changes nothing and every result must be exact. What the
interpreter gets wrong or leaves undefined is left out: bfloat16, float8, long shifts and division by zero.
"""

import os
import random
import runpy
from pathlib import Path

import pytest
import torch
from releases import needs_interpreter
from support import run_python

BATCH = 25
STATEMENTS = 16
PROGRAMS = 3
SIZE = 512

# In a template, I and J are integer tiles, F and G are float tiles, B and C are masks, and K is a small constant.
TEMPLATES = {
    "i": [
        *(f"{{I}} {sign} {{J}}" for sign in "+-*&|^"),
        *(f"{{I}} {sign} {{K}}" for sign in ("+", "*", "//", "%", "&")),
        *(f"{{I}} {sign} ({{K}} % 8)" for sign in ("<<", ">>")),
        "rows * {K} + columns",
        "columns * {K} - rows + tl.program_id(0) * {K}",
        "(rows * N + columns + n) * 33554432",
        "{I} // ({J} % 5 + 7)",
        "{I} % n",
        "tl.minimum({I}, {J})",
        "tl.maximum({I}, {K})",
        "tl.where({B}, {I}, {J})",
        "tl.where(n > {K}, {I}, {J})",
        "({I}.to(tl.int64) * {J} >> 7).to(tl.int32)",
        "({I}.to(tl.int8) * {J}.to(tl.int8)).to(tl.int32)",
        "({I}.to(tl.uint16) // ({K} + 1)).to(tl.int32)",
        "({I}.to(tl.uint32) >> 3).to(tl.int32)",
        "tl.sum({I}, {axis}, keep_dims=True) + zero",
        "tl.max({I}, {axis}, keep_dims=True) + zero",
        "tl.argmin({F}, {axis}, keep_dims=True) + zero",
        "tl.cumsum({I}, {axis}, reverse={flag})",
        "tl.trans({I}).reshape(M, N)",
        "tl.split(tl.join({I}, {J}).reshape(2, M, N).permute(1, 2, 0))[{axis}]",
        "tl.gather({I}, {J} & ({length} - 1), {axis})",
        "tl.load(integers + ({I} & 511))",
        "tl.load(integers + {I}, ({I} >= 0) & ({I} < 512), other={K})",
        "{F}.to(tl.int32)",
        "{B}.to(tl.int32)",
    ],
    "f": [
        *(f"tl.clamp({{F}} {sign} {{G}}, -99, 99)" for sign in "+-*"),
        "({I} % 50).to(tl.float32)",
        "tl.where({B}, {F}, {G})",
        "tl.floor({F} / 4)",
        "tl.abs({F}) % 7",
        "({F}.to(tl.float16) * 3 - {G}.to(tl.float16)).to(tl.float64).to(tl.float32) % 64",
        "tl.sum({F}, {axis}, keep_dims=True) % 64 + zero",
        "{F} - tl.min({G}, {axis}, keep_dims=True) % 8",
        "tl.load(floats + rows * ({K} % 8) + columns * ({K} % 4 + 1))",
        "tl.load(floats + columns * M % 256 + rows, {B}, other=1.0)",
        "tl.dot(tl.dot({F} % 4, tl.trans({G} % 4)) % 8, {G} % 8) % 32 if M >= 16 and N >= 16 else {F}",
    ],
    "b": [
        *(f"{{I}} {sign} {{J}}" for sign in ("<", "<=", "==", "!=", ">")),
        *(f"{{I}} {sign} {{K}}" for sign in ("<", ">=", "==")),
        "{I}.to(tl.uint32) < {J}.to(tl.uint32)",
        "{F} >= {G}",
        *(f"{{B}} {sign} {{C}}" for sign in "&|^"),
    ],
}


def generate(choose):
    """Returns a kernel's source, and how many tiles each of its programs stores."""
    names = {"i": ["i0", "i1"], "f": ["f0"], "b": ["b0"]}

    def expression(kind):
        operands = {letter: choose.choice(names[sort]) for letter, sort in zip("IJFGBC", "iiffbb", strict=True)}
        axis, constant = choose.randrange(2), choose.choice([1, 2, 3, 4, 7, 8, 16, 24, 63, 100])
        return choose.choice(TEMPLATES[kind]).format(
            **operands, K=constant, axis=axis, length="MN"[axis], flag=choose.random() < 0.5
        )

    lines = [
        "zero = tl.zeros((M, N), tl.int32)",
        "rows, columns = tl.arange(0, M)[:, None] + zero, tl.arange(0, N)[None, :] + zero",
        "i0, i1 = rows * N + columns, rows + tl.program_id(0)",
        "f0, b0 = tl.load(floats + i0 % 512), columns < n",
    ]
    for _ in range(STATEMENTS):
        kind = choose.choice("iiiffb")
        if choose.random() < 0.2:
            lines.append(choose.choice(["for _ in range(n % 4):", "if tl.program_id(0) != 1:"]))
            first, second = choose.sample(names["i"], 2)
            lines.append(f"    {choose.choice(names[kind])} = {expression(kind)}")
            lines.append(f"    {first}, {second} = {second}, {expression('i')}")
        else:
            lines.append(f"{kind}{len(names[kind])} = {expression(kind)}")
            names[kind].append(f"{kind}{len(names[kind])}")
    stored = choose.sample([name for each in names.values() for name in each], 8)
    for index, name in enumerate(stored):
        place = f"results + ({index} * {PROGRAMS} + tl.program_id(0)) * M * N"
        layout = choose.choice(["rows * N + columns", "columns * M + rows"])
        lines.append(f"tl.store({place} + {layout}, {name}, {choose.choice([None, None, *names['b']])})")
    head = "@triton.jit\ndef kernel(integers, floats, results, n, M: tl.constexpr, N: tl.constexpr):"
    return "\n    ".join([f"import triton\nimport triton.language as tl\n{head}", *lines]), len(stored)


def results_of(seed, folder, device):
    choose = random.Random(seed)
    source, tiles = generate(choose)
    (path := Path(folder, f"kernel_{seed}.py")).write_text(source)
    shape = choose.choice([1, 2, 8, 16, 16]), choose.choice([1, 4, 16, 32])
    torch.manual_seed(seed)
    inputs = torch.randint(-600, 600, (SIZE,), dtype=torch.int), torch.randint(-9, 9, (SIZE,)).float()
    results = torch.zeros(tiles, PROGRAMS, *shape, dtype=torch.int, device=device)
    kernel = runpy.run_path(path)["kernel"]
    kernel[(PROGRAMS,)](*(each.to(device) for each in inputs), results, choose.randrange(2, 40), *shape)
    return results.cpu()


# Triton takes its interpreter when it is imported, so that has a process of its own for each batch.
@needs_interpreter
@pytest.mark.parametrize("first", range(0, int(os.environ.get("KERNELS", BATCH)), BATCH))
def test_kernels_agree_with_the_interpreter(first, tmp_path):
    seeds = range(first, first + BATCH)
    code = f"torch.save([results_of(seed, '.', 'cpu') for seed in {seeds}], 'wanted.pt')"
    here = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    run_python(
        code, prelude="from test_generated_kernels import *\n", cwd=tmp_path, PYTHONPATH=here, TRITON_INTERPRET="1"
    )
    for seed, wanted in zip(seeds, torch.load(tmp_path / "wanted.pt"), strict=True):
        assert results_of(seed, tmp_path, "cuda").equal(wanted), (tmp_path / f"kernel_{seed}.py").read_text()
