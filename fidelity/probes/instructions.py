"""Runs one PTX instruction in a kernel of its own, on each of the edge cases. instructions.txt has the notation."""

import re
from typing import Any, cast

import torch
from edges import COUNT, edges
from torch.cuda._utils import _cuda_load_module

_BLOCK = 128
_REALS = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "tf32": torch.float32,
    "f64": torch.float64,
}
_INTEGERS = {8: torch.int8, 16: torch.int16, 32: torch.int32, 64: torch.int64}
_TYPE = re.compile(r"([bsuf]|bf|tf)(8|16|32|64)(x2)?|e4m3x2|e5m2x2|pred")

_KERNEL = """.version 8.4
.target sm_89
.address_size 64
.visible .entry probe(.param .u64 table) {{
.reg .b32 %i<2>; .reg .b64 %row, %step; .reg .pred %pred<32>;
.reg .b16 %b16_<32>; .reg .b32 %b32_<32>; .reg .b64 %b64_<32>;
ld.param.u64 %row, [table]; cvta.to.global.u64 %row, %row;
mov.u32 %i0, %ctaid.x; mov.u32 %i1, %tid.x; mad.lo.u32 %i0, %i0, {block}, %i1;
mul.wide.u32 %step, %i0, 8; add.u64 %row, %row, %step;
{body}
ret;
}}
"""


def _width(kind: str) -> int:
    """Gives the bits of the register that holds this type."""
    if kind.startswith(("e", "pred")):
        return 16
    return max(16, int(re.findall(r"\d+", kind)[0]) * (2 if kind.endswith("x2") else 1))


def _inputs(kind: str, operand: int, is_small: bool) -> torch.Tensor:
    """Gives each thread's bits, in 64-bit slots."""
    if kind.endswith("x2") and not kind.startswith("e"):
        low = _inputs(kind.removesuffix("x2"), operand, is_small) & 0xFFFF
        return low | low.roll(COUNT // 2) << 16
    dtype = _REALS.get(kind, _INTEGERS[_width(kind)])
    numbers = (edges(torch.int64, operand) % 13 - 4).to(dtype) if is_small else edges(dtype, operand)
    return numbers.view(_INTEGERS[_width(kind)]).long()


def _as_numbers(bits: torch.Tensor, kind: str) -> torch.Tensor:
    dtype = _REALS.get(kind.removesuffix("x2"))
    narrow = bits.to(_INTEGERS[_width(kind)])
    return narrow.view(dtype) if dtype else narrow


class _Kernel:
    """Each register has a row of the table, from which it is loaded and to which it is stored."""

    def __init__(self, line: str) -> None:
        opcode, *words = line.split()
        types = [part for part in opcode.split(".") if _TYPE.fullmatch(part)]
        self._aliases = dict(zip("TS", reversed(types), strict=False))
        self.rows: list[torch.Tensor] = []
        self.results: dict[int, str] = {}
        self._loads: list[str] = []
        self._stores: list[str] = []
        self._sources = 0
        operands = [self._operand(word, is_result=place == 0) for place, word in enumerate(words)]
        body = [*self._loads, f"{opcode} {', '.join(operands)};", *self._stores]
        self.text = _KERNEL.format(block=_BLOCK, body="\n".join(body))

    def _operand(self, word: str, is_result: bool) -> str:
        if re.match(r"-?\d", word):
            return word
        if "|" in word:
            return "|".join(self._operand(part, is_result) for part in word.split("|"))
        if "*" in word:
            part, count = word.split("*")
            return "{" + ", ".join(self._operand(part, is_result) for _ in range(int(count))) + "}"
        name = word.strip("[]~")
        kind, row = self._aliases.get(name, name), len(self.rows)
        slot, register = f"[%row+{8 * COUNT * row}]", f"%b{_width(kind)}_{row}"
        self.rows.append(torch.zeros(COUNT).long() if is_result else _inputs(kind, self._sources, "~" in word))
        self._sources += not is_result
        if is_result or word.startswith("["):
            self.results[row] = kind
        if word.startswith("["):
            return slot
        if is_result:
            self._stores += [f"selp.b16 {register}, 1, 0, %pred{row};"] * (kind == "pred")
            self._stores.append(f"st.global.b{_width(kind)} {slot}, {register};")
        else:
            self._loads.append(f"ld.global.b{_width(kind)} {register}, {slot};")
            self._loads += [f"setp.gt.s16 %pred{row}, {register}, 0;"] * (kind == "pred")
        return f"%pred{row}" if kind == "pred" else register


def run_instruction(line: str) -> list[torch.Tensor]:
    kernel = _Kernel(line)
    table = torch.stack(kernel.rows).cuda()
    probe = cast(Any, _cuda_load_module(kernel.text)).probe
    probe((COUNT // _BLOCK, 1, 1), (_BLOCK, 1, 1), [table])
    return [_as_numbers(table[row].cpu(), kind) for row, kind in kernel.results.items()]
