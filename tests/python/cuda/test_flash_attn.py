"""The stand-ins for FlashAttention 2 and 3, against attention written out in float64."""

import importlib.metadata
import itertools

import flash_attn
import flash_attn_2_cuda
import flash_attn_interface
import pytest
import torch
from flash_attn import bert_padding
from flash_attn.layers.rotary import RotaryEmbedding, apply_rotary_emb

import keel

CLOSE = {"atol": 4e-3, "rtol": 4e-3}


def random(*shape):
    generator = torch.Generator().manual_seed(sum(shape) + next(_draws))
    return torch.randn(shape, generator=generator).half().cuda().requires_grad_()


_draws = itertools.count()


def int32(values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def written_out(q, k, v, causal=False, window_size=(-1, -1), softcap=0.0, alibi_slopes=None):
    """Takes one sequence, by tokens, heads and features."""
    q, k, v = (each.double().transpose(0, 1) for each in (q, k, v))
    k, v = (each.repeat_interleave(len(q) // len(each), 0) for each in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    scores = (scores / softcap).tanh() * softcap if softcap else scores
    queries, keys = scores.shape[1:]
    ahead = (torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]).cuda()
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[:, None, None] * ahead.abs()
    left, right = window_size[0], 0 if causal else window_size[1]
    hidden = ((ahead > right) & (right >= 0)) | ((ahead < -left) & (left >= 0))
    return (scores.masked_fill(hidden, -1e30).softmax(-1).masked_fill(hidden, 0) @ v).transpose(0, 1).half()


def for_a_batch(q, k, v, **options):
    return torch.stack([written_out(*each, **options) for each in zip(q, k, v, strict=True)])


def assert_alike(got, expected, operands):
    torch.testing.assert_close(got, expected, **CLOSE)
    gradient = random(*got.shape).detach()
    torch.testing.assert_close(*(torch.autograd.grad(each, operands, gradient) for each in (got, expected)), **CLOSE)


@pytest.mark.parametrize("features", [16, 20])
@pytest.mark.parametrize(("queries", "keys"), [(7, 7), (3, 9), (9, 3)])
@pytest.mark.parametrize("options", [{}, {"causal": True}, {"window_size": (2, 1)}, {"softcap": 1.5}], ids=str)
def test_dense_attention(features, queries, keys, options):
    operands = random(2, queries, 4, features), random(2, keys, 2, features), random(2, keys, 2, features)
    assert_alike(flash_attn.flash_attn_func(*operands, **options), for_a_batch(*operands, **options), operands)


def test_packed_operands_and_alibi():
    options = {"alibi_slopes": torch.tensor([0.5, 0.25], device="cuda"), "causal": True}
    qkv, q, kv = random(2, 5, 3, 2, 8), random(2, 4, 2, 8), random(2, 5, 2, 1, 8)
    assert_alike(flash_attn.flash_attn_qkvpacked_func(qkv, **options), for_a_batch(*qkv.unbind(2), **options), qkv)
    got = flash_attn.flash_attn_kvpacked_func(q, kv, deterministic=True, **options)
    assert_alike(got, for_a_batch(q, *kv.unbind(2), **options), (q, kv))


@pytest.mark.parametrize("package", [flash_attn, flash_attn_interface])
def test_sequences_of_different_lengths(package):
    operands = q, k, v = random(9, 4, 8), random(12, 2, 8), random(12, 2, 8)
    got = package.flash_attn_varlen_func(*operands, int32([0, 2, 9]), int32([0, 5, 12]), 7, 7, causal=True)
    parts = zip(q.split([2, 7]), k.split([5, 7]), v.split([5, 7]), strict=True)
    assert_alike(got, torch.cat([written_out(*each, causal=True) for each in parts]), operands)


def test_padding_is_taken_out_and_put_back():
    qkv, mask = random(2, 4, 3, 2, 8), torch.tensor([[1, 1, 0, 0], [1, 1, 1, 1]], device="cuda")
    tokens, indices, starts, longest, _ = bert_padding.unpad_input(qkv, mask)
    got = bert_padding.pad_input(flash_attn.flash_attn_varlen_qkvpacked_func(tokens, starts, longest), indices, 2, 4)
    torch.testing.assert_close(got[0, :2], written_out(*qkv[0, :2].unbind(1)), **CLOSE)
    assert not got[0, 2:].any()


@pytest.mark.parametrize("layout", ["rows", "chosen rows", "pages"])
@pytest.mark.parametrize("interleaved", [False, True])
def test_a_cache_is_appended_to_with_rotation(layout, interleaved):
    q, k, v = random(2, 3, 4, 32), random(2, 3, 2, 32), random(2, 3, 2, 32)
    caches = random(4, 256, 2, 32).detach(), random(4, 256, 2, 32).detach()
    lengths, rows, options = {
        "rows": ([5, 0], [[0], [1]], {}),
        "chosen rows": ([5, 0], [[3], [1]], {"cache_batch_idx": int32([3, 1])}),
        "pages": ([255, 7], [[2, 0], [3]], {"block_table": int32([[2, 0], [3, -1]])}),
    }[layout]
    angles = torch.arange(512.0).outer(torch.rand(8)).cuda()
    cos, sin, before = angles.cos().half(), angles.sin().half(), [each.clone() for each in caches]
    got = flash_attn.flash_attn_with_kvcache(
        q, *caches, k, v, cos, sin, int32(lengths), causal=True, rotary_interleaved=interleaved, **options
    )
    q, k = (apply_rotary_emb(each, cos, sin, interleaved, seqlen_offsets=int32(lengths)) for each in (q, k))
    for index, (length, pages) in enumerate(zip(lengths, rows, strict=True)):
        whole = [torch.cat([old[pages].flatten(0, 1)[:length], new[index]]) for old, new in zip(before, (k, v))]  # noqa: B905
        torch.testing.assert_close(got[index], written_out(q[index], *whole, causal=True), **CLOSE)
        torch.testing.assert_close(caches[0][pages].flatten(0, 1)[: length + 3], whole[0])


def test_left_padding_in_a_cache_is_not_seen():
    q, k, v = random(1, 1, 2, 8), random(1, 9, 2, 8), random(1, 9, 2, 8)
    got = flash_attn.flash_attn_with_kvcache(q, k, v, cache_seqlens=7, cache_leftpad=int32([2]))
    torch.testing.assert_close(got, for_a_batch(q, k[:, 2:7], v[:, 2:7]), **CLOSE)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotation_is_a_product_of_complex_numbers(interleaved):
    qkv = random(1, 5, 3, 2, 12).detach()
    pairs = qkv[0, :, 0, :, :8].float().unflatten(-1, (4, 2) if interleaved else (2, 4))
    numbers = torch.complex(*pairs.unbind(-1 if interleaved else -2))
    turned = numbers * (1j * (torch.arange(5.0).outer(10000 ** (torch.arange(4.0) / -4)))).exp().cuda()[:, None]
    expected = torch.stack([turned.real, turned.imag], -1 if interleaved else -2).flatten(-2).half()
    got = RotaryEmbedding(8, interleaved=interleaved)(qkv.clone())
    torch.testing.assert_close(got[0, :, 0, :, :8], expected, **CLOSE)
    assert torch.equal(got[..., 8:], qkv[..., 8:])
    assert torch.equal(got[:, :, 2], qkv[:, :, 2])


def test_dropout_has_one_mask_in_both_passes():
    q, k, v = random(1, 8, 1, 8), random(1, 8, 1, 8), torch.eye(8).half().cuda().view(1, 8, 1, 8).requires_grad_()
    weights = flash_attn.flash_attn_func(q, k, v, dropout_p=0.5)
    assert 8 < (weights == 0).sum() < 56
    torch.testing.assert_close(torch.autograd.grad(weights, v, v)[0][0, :, 0], weights[0, :, 0].T, **CLOSE)


def test_the_extension_serves_the_real_packages_python():
    operands, starts = (random(6, 2, 8), random(6, 2, 8), random(6, 2, 8)), int32([0, 6])
    shared = 6, 6, 0.0, 8**-0.5, False, True, -1, -1, 0.0
    with torch.no_grad():
        out, lse, _, state = flash_attn_2_cuda.varlen_fwd(
            *operands, None, starts, starts, *[None] * 4, *shared, False, None
        )
        got = flash_attn_2_cuda.varlen_bwd(
            out, *operands, out, lse, *[None] * 3, starts, starts, None, *shared, False, None, state
        )
    expected = written_out(*operands, causal=True)
    assert lse.shape == (2, 6)
    torch.testing.assert_close((out, *got[:3]), (expected, *torch.autograd.grad(expected, operands, out)), **CLOSE)


def test_it_is_traced_whole():
    operands = random(2, 5, 2, 8), random(2, 5, 2, 8), random(2, 5, 2, 8)
    compiled = torch.compile(flash_attn.flash_attn_func, backend="aot_eager", fullgraph=True)
    assert_alike(compiled(*operands, causal=True), for_a_batch(*operands, causal=True), operands)


def test_no_scores_are_allocated():
    q = random(1, 512, 2, 16)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    flash_attn.flash_attn_func(q, q, q, causal=True).sum().backward()
    assert torch.cuda.max_memory_allocated() - before < 2 * 512 * 512 * 2


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda q: flash_attn.flash_attn_func(*[q.float()] * 3), RuntimeError, "only support fp16 and bf16"),
        (lambda q: flash_attn.flash_attn_func(*[q.repeat(1, 1, 1, 22)] * 3), RuntimeError, "at most 256"),
        (lambda q: flash_attn.flash_attn_func(q, q.cpu(), q), RuntimeError, "k must be on CUDA"),
        (lambda q: flash_attn.flash_attn_func(q[:, :, :1], q, q), RuntimeError, "must divide number of heads"),
        (lambda q: flash_attn.flash_attn_with_kvcache(q, q, q, block_table=int32([[0]])), RuntimeError, "by 256"),
        (
            lambda q: flash_attn.flash_attn_varlen_func(*[q[0]] * 3, *[int32([0, 4]).long()] * 2, 4, 4),
            RuntimeError,
            "int32",
        ),
        (lambda q: flash_attn_interface.flash_attn_func(q, q, q), RuntimeError, "multiple of 8"),
        (
            lambda q: flash_attn_interface.flash_attn_func(q, q, q, attention_chunk=2),
            keel.Unsupported,
            "attention_chunk",
        ),
    ],
)
def test_what_is_refused(call, error, text):
    with pytest.raises(error, match=text):
        call(random(1, 4, 2, 12))


def test_libraries_find_the_packages_by_their_metadata():
    assert importlib.metadata.version("flash-attn") == flash_attn.__version__
    assert importlib.metadata.packages_distributions()["flash_attn_interface"] == ["flash_attn_3"]
