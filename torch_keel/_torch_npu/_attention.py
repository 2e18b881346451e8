"""``npu_fusion_attention``, on PyTorch's attention. B is the batch, N the heads, S a sequence, T several end to end."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ._library import operator, require_npu
from ._refusals import refuse

_NO_LIMIT = 2**31 - 1
_ROWS_AT_ONCE = 256  # Chunks keep the whole matrix of scores from being held.
_COPIES = 8  # Each statistic fills 32 bytes.

# To BNSD, given the head's size; and back.
_LAYOUTS: dict[str, tuple[Callable[[Tensor, int], Tensor], Callable[[Tensor], Tensor]]] = {
    "BNSD": (lambda x, _: x, lambda x: x),
    "BSND": (lambda x, _: x.transpose(1, 2), lambda x: x.transpose(1, 2)),
    "BSH": (lambda x, heads: x.unflatten(2, (heads, -1)).transpose(1, 2), lambda x: x.transpose(1, 2).flatten(2)),
    "SBH": (
        lambda x, heads: x.unflatten(2, (heads, -1)).permute(1, 2, 0, 3),
        lambda x: x.permute(2, 0, 1, 3).flatten(2),
    ),
    "TND": (lambda x, _: x.transpose(0, 1)[None], lambda x: x[0].transpose(0, 1)),
}


@dataclass(frozen=True)
class _Sparsity:
    """In modes 2, 3, 4 and 6 the mask is a fixed pattern that only says that there is one."""

    mask: Tensor | None
    mode: int
    before: int
    after: int
    prefix: Sequence[int]

    def hidden(self, rows: int, columns: int) -> Tensor | None:
        if self.mask is None:
            return None
        if self.mode in (0, 1, 5):
            return self.mask.bool()
        column = torch.arange(columns, device=self.mask.device)
        ahead = column - torch.arange(rows, device=column.device)[:, None] - (0 if self.mode == 2 else columns - rows)
        if self.mode == 4:
            return (ahead > self.after) | (ahead < -self.before)
        if self.mode == 6:
            return torch.stack([(ahead > 0) & (column >= length) for length in self.prefix])[:, None]
        return ahead > 0


def _statistics(query: Tensor, key: Tensor, bias: Tensor | None, scale: float) -> tuple[Tensor, Tensor]:
    """Each row's largest score, and the sum of its exponentials after that is subtracted."""
    keys = key.float().repeat_interleave(query.size(1) // key.size(1), 1).mT
    largest, sums = [], []
    for start in range(0, query.size(2), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scores = query[:, :, rows].float() @ keys * scale
        if bias is not None:
            scores += bias.expand(*query.shape[:3], -1)[:, :, rows]
        largest.append(scores.amax(-1, keepdim=True).clamp_min(torch.finfo(torch.float32).min))
        sums.append((scores - largest[-1]).exp().sum(-1, keepdim=True))
    return torch.cat(largest, 2).repeat(1, 1, 1, _COPIES), torch.cat(sums, 2).repeat(1, 1, 1, _COPIES)


def _attend(
    operands: Sequence[Tensor], pse: Tensor | None, sparsity: _Sparsity, scale: float, keep: float
) -> tuple[Tensor, Tensor, Tensor]:
    query, key, value = operands
    bias = None if pse is None else (pse * scale).to(query.dtype)
    if (hidden := sparsity.hidden(query.size(2), key.size(2))) is not None:
        bias = torch.where(hidden, -torch.inf, query.new_zeros(()) if bias is None else bias)
    with torch.autocast("npu", enabled=False):
        output = scaled_dot_product_attention(query, key, value, bias, 1 - keep, scale=scale, enable_gqa=True)
        with torch.no_grad():
            return output, *_statistics(query, key, bias, scale)


def _attend_each(
    operands: Sequence[Tensor], ends: Sequence[Sequence[int]], sparsity: _Sparsity, scale: float, keep: float
) -> list[tuple[Tensor, Tensor, Tensor]]:
    query, key, value = operands
    spans = [[slice(*pair) for pair in itertools.pairwise((0, *each))] for each in ends]
    results = []
    for index, (rows, columns) in enumerate(zip(*spans, strict=True)):
        if rows.stop > rows.start:
            part = query[:, :, rows], key[:, :, columns], value[:, :, columns]
            mask = None if sparsity.mask is None else sparsity.mask[: part[0].size(2), : part[1].size(2)]
            own = replace(sparsity, mask=mask, prefix=sparsity.prefix[index : index + 1])
            results.append(_attend(part, None, own, scale, keep))
    return results


@operator
def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = _NO_LIMIT,
    next_tockens: int = _NO_LIMIT,
    inner_precise: int = 0,
    prefix: Sequence[int] | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
    sink: Tensor | None = None,
    dropout_mask: Tensor | None = None,
    seed: int = 0,
    offset: int = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor, int, int, int]:
    """The output, softmax's maxima and sums, an empty tensor, dropout's seed and offset, and the number of scores."""
    require_npu("npu_fusion_attention", query, key, value, pse, atten_mask)
    layout = input_layout.upper()
    lacking = {
        "sink": sink is not None,
        "a given dropout mask or seed": dropout_mask is not None or seed or offset,
        f"sparse_mode {sparse_mode}": sparse_mode in (7, 8),
        "a compressed pse": pse is not None and layout == "TND",
    }
    for what in filter(lacking.get, lacking):
        refuse(f"npu_fusion_attention with {what}")
    wrong = {
        f"input_layout must be one of {', '.join(_LAYOUTS)}, not {input_layout!r}": layout not in _LAYOUTS,
        f"the layout {layout} does not have {query.dim()} dimensions": query.dim() != len(layout),
        f"keep_prob must be above 0 and at most 1, not {keep_prob}": not 0 < keep_prob <= 1,
        f"there is no sparse_mode {sparse_mode}": sparse_mode not in range(9),
        "sparse_mode 6 needs prefix": sparse_mode == 6 and not prefix,
        "atten_mask must be bool or uint8": atten_mask is not None
        and atten_mask.dtype not in (torch.bool, torch.uint8),
        "TND needs actual_seq_qlen and actual_seq_kvlen": layout == "TND"
        and not (actual_seq_qlen and actual_seq_kvlen),
    }
    for message in filter(wrong.get, wrong):
        raise RuntimeError(f"npu_fusion_attention: {message}")

    split, join = _LAYOUTS[layout]
    key_heads = key.size(-1) * head_num // query.size(-1)
    operands = split(query, head_num), split(key, key_heads), split(value, key_heads)
    if operands[0].size(1) != head_num:
        raise RuntimeError(
            f"npu_fusion_attention: head_num is {head_num}, but the query has {operands[0].size(1)} heads"
        )
    sparsity = _Sparsity(atten_mask, sparse_mode, pre_tockens, next_tockens, prefix or ())
    if actual_seq_qlen and actual_seq_kvlen and layout == "TND":
        outputs, *parts = zip(
            *_attend_each(operands, (actual_seq_qlen, actual_seq_kvlen), sparsity, scale, keep_prob), strict=True
        )
        output = torch.cat(outputs, 2)
        # The shape is TN8 either way, but by default each sequence's values lie head by head.
        in_order = join if softmax_layout == "TND" else torch.flatten
        largest, sums = (torch.cat([in_order(each) for each in part]).view(-1, head_num, _COPIES) for part in parts)
    else:
        output, largest, sums = _attend(operands, pse, sparsity, scale, keep_prob)
    scores = output.shape[:3].numel() * operands[1].size(2)
    return join(output).contiguous(), largest, sums, query.new_empty(0), 0, 0, scores
