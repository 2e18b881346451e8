"""torch_npu's fused operators and their gradients, against formulas on the CPU."""

import pytest
import torch
import torch_npu
from torch.nn import functional as F

from keel import Unsupported

PATTERN = torch.ones(2048, 2048, dtype=torch.bool).triu(1)


def check(fused, formula, *shapes):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    ours, theirs = fused(*(each.npu() for each in inputs)).cpu(), formula(*inputs)
    weights = torch.randn_like(theirs)
    torch.testing.assert_close(
        *[(each, torch.autograd.grad(each, inputs, weights)) for each in (ours, theirs)], atol=1e-5, rtol=1e-4
    )


def test_rms_norm():
    check(lambda x, w: torch_npu.npu_rms_norm(x, w)[0], lambda x, w: F.rms_norm(x, (3, 4), w, 1e-6), (2, 3, 4), (3, 4))
    y, rstd = torch_npu.npu_rms_norm(torch.full((2, 4), 1000.0).half().npu(), torch.ones(4).half().npu())
    assert (y.dtype, y[0, 0].item(), rstd.dtype, rstd.shape) == (torch.half, 1, torch.float32, (2, 1))


@pytest.mark.parametrize(
    ("mode", "order", "signs"), [("half", [2, 3, 0, 1], [-1, -1, 1, 1]), ("interleave", [1, 0, 3, 2], [-1, 1, -1, 1])]
)
def test_rotary_mul(mode, order, signs):
    check(
        lambda *inputs: torch_npu.npu_rotary_mul(*inputs, rotary_mode=mode),
        lambda x, cos, sin: x * cos + x[..., order] * torch.tensor(signs) * sin,
        *[(2, 3, 2, 4), (1, 3, 1, 4), (1, 3, 1, 4)],
    )


def test_swiglu():
    check(lambda x: torch_npu.npu_swiglu(x, 0), lambda x: x[:2] * x[:2].sigmoid() * x[2:], (4, 3))


def scores_of(query, key, hidden, pse=0):
    return ((query @ key.repeat_interleave(2, 1).mT + pse) * 0.3).masked_fill(hidden, -torch.inf)


def attention(query, key, value, hidden, pse=0):
    return scores_of(query, key, hidden, pse).softmax(-1) @ value.repeat_interleave(2, 1)


SEEN = torch.ones(3, 5, dtype=torch.bool)
SHAPES = (2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 8)


@pytest.mark.parametrize(
    ("layout", "arrange"),
    [
        ("BNSD", lambda x: x),
        ("BSND", lambda x: x.transpose(1, 2)),
        ("BSH", lambda x: x.transpose(1, 2).flatten(2)),
        ("SBH", lambda x: x.permute(2, 0, 1, 3).flatten(2)),
    ],
)
@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        ({"sparse_mode": 3}, ~SEEN),
        ({"atten_mask": SEEN.triu(2).byte()}, SEEN.triu(2)),
        ({"atten_mask": PATTERN, "sparse_mode": 2}, SEEN.triu(1)),
        ({"atten_mask": PATTERN, "sparse_mode": 3}, SEEN.triu(3)),
        ({"atten_mask": PATTERN, "sparse_mode": 4, "pre_tockens": 1, "next_tockens": 0}, SEEN.triu(3) | SEEN.tril(0)),
        ({"atten_mask": PATTERN, "sparse_mode": 6, "prefix": [4, 4]}, SEEN.triu(3) & (torch.arange(5) >= 4)),
    ],
)
def test_attention(layout, arrange, options, hidden):
    options = {name: value.npu() if torch.is_tensor(value) else value for name, value in options.items()}
    check(
        lambda *inputs: torch_npu.npu_fusion_attention(
            *map(arrange, inputs[:3]), 4, layout, inputs[3], scale=0.3, **options
        )[0],
        lambda *inputs: arrange(attention(*inputs[:3], hidden, inputs[3])),
        *SHAPES,
        (1, 4, 3, 5),
    )


def test_attentions_statistics():
    query, key, value = map(torch.randn, SHAPES)
    results = torch_npu.npu_fusion_attention(query.npu(), key.npu(), value.npu(), 4, "BNSD", scale=0.3)
    scores = scores_of(query, key, ~SEEN)
    torch.testing.assert_close(results[1].cpu(), scores.amax(-1, keepdim=True).expand(2, 4, 3, 8))
    torch.testing.assert_close((results[1] + results[2].log())[..., 7].cpu(), scores.logsumexp(-1))


def test_attention_over_sequences_end_to_end():
    def formula(*inputs):
        parts = zip(*(each.transpose(0, 1)[None].split([2, 3], 2) for each in inputs), strict=True)
        return torch.cat(
            [attention(*part, PATTERN[:size, :size]) for part, size in zip(parts, (2, 3), strict=True)], 2
        )[0].transpose(0, 1)

    options = {"atten_mask": PATTERN.npu(), "sparse_mode": 3, "actual_seq_qlen": (2, 5), "actual_seq_kvlen": (2, 5)}
    check(
        lambda *inputs: torch_npu.npu_fusion_attention(*inputs, 4, "TND", scale=0.3, **options)[0],
        formula,
        (5, 4, 8),
        (5, 2, 8),
        (5, 2, 8),
    )


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"input_layout": "NBSD"}, RuntimeError, "input_layout must be"),
        ({"head_num": 3}, RuntimeError, "head_num is 3"),
        ({"keep_prob": 0}, RuntimeError, "keep_prob"),
        ({"atten_mask": SEEN}, RuntimeError, "one is on cpu"),
        ({"sparse_mode": 7}, Unsupported, "sparse_mode 7"),
    ],
)
def test_a_bad_call_of_attention(options, kind, cause):
    with pytest.raises(kind, match=cause):
        torch_npu.npu_fusion_attention(
            *(torch.ones(shape).npu() for shape in SHAPES), **{"head_num": 4, "input_layout": "BNSD"} | options
        )


ROUTES = torch.tensor([[2, 0], [0, 3], [2, 3], [0, 2]])
COUNTS = [3, 0, 3, 2]


@pytest.mark.parametrize("kept", [None, 5, -2])
def test_a_mixture_of_experts(kept, monkeypatch):
    def fused(tokens, weights, probs):
        rows, order = torch_npu.npu_moe_token_permute(tokens, ROUTES.npu(), kept)
        ends = torch.tensor(COUNTS).cumsum(0).clamp_max(len(rows)).npu()
        (rows,) = torch_npu.npu_grouped_matmul([rows], [weights], group_list=ends, split_item=2, group_type=0)
        return torch_npu.npu_moe_token_unpermute(rows, order, probs)

    def formula(tokens, weights, probs):
        is_kept = torch.zeros(8).index_fill(0, ROUTES.flatten().argsort(stable=True)[:kept], 1).view(4, 2)
        return torch.einsum("th,tkhn,tk->tn", tokens, weights[ROUTES], probs * is_kept)

    monkeypatch.setenv("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
    check(fused, formula, (4, 3), (4, 3, 5), (4, 2))


def test_permute_gives_the_row_of_each_choice():
    rows, order = torch_npu.npu_moe_token_permute(torch.arange(4.0)[:, None].npu(), ROUTES.npu())
    assert (rows.flatten().tolist(), order.dtype) == ([0, 1, 3, 0, 2, 3, 1, 2], torch.int32)
    assert order.tolist() == [3, 0, 1, 6, 4, 7, 2, 5]


def test_grouped_products_in_each_form():
    def by_rows(x, weights, bias):
        return torch.cat([part @ weights[index] + bias[index] for index, part in enumerate(x.split(COUNTS))])

    def grouped(x, weights, **options):
        return torch_npu.npu_grouped_matmul(list(x), list(weights), **options)

    sizes = {"group_list": torch.tensor(COUNTS).npu(), "group_list_type": 1}
    for form in [
        lambda x, w, b: grouped([x], [w], bias=[b], split_item=3, group_type=0, **sizes),
        lambda x, w, b: grouped([x], w, bias=list(b), split_item=0, group_type=0, **sizes),
        lambda x, w, b: grouped([x], w, bias=list(b), split_item=2, group_list=[3, 3, 6, 8]),
        lambda x, w, b: grouped(x.split(COUNTS), w, bias=list(b), group_type=-1),
    ]:
        check(lambda *inputs, form=form: torch.cat(form(*inputs)), by_rows, (8, 3), (4, 3, 5), (4, 5))
    check(
        lambda x, y: grouped([x.t()], [y], split_item=3, group_type=2, **sizes)[0],
        lambda x, y: torch.stack([a.t() @ b for a, b in zip(x.split(COUNTS), y.split(COUNTS), strict=True)]),
        (8, 3),
        (8, 5),
    )


def test_a_grouped_product_does_not_wait_and_names_what_is_wrong():
    x, weight, ends = torch.ones(4, 2).npu(), torch.ones(2, 2, 2).npu(), torch.tensor([1, 4]).npu()
    options = {"group_list": ends, "split_item": 2, "group_type": 0}
    torch.npu.set_sync_debug_mode("error")
    try:
        (out,) = torch_npu.npu_grouped_matmul([x], [weight], **options)
    finally:
        torch.npu.set_sync_debug_mode("default")
    assert out.eq(2).all()
    with pytest.raises(RuntimeError, match="Requires manual passing group_type"):
        torch_npu.npu_grouped_matmul([x], [weight], group_list=ends)
    with pytest.raises(RuntimeError, match="must have one type"):
        torch_npu.npu_grouped_matmul([x.half()], [weight], **options)
    with pytest.raises(Unsupported, match="with scale"):
        torch_npu.npu_grouped_matmul([x], [weight], scale=[x], **options)
