"""The operators and types that only CUDA has, against plain PyTorch on the CPU."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from releases import LIMITS_CUDNN_DROPOUT, needs_attention_windows, needs_paged_attention
from support import as_if_large, blocked
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.varlen import varlen_attn
from torch.testing import assert_close

import keel
from torch_keel import _C

aten = torch.ops.aten
FUSED = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]
ROUGH = {"atol": 2e-2, "rtol": 2e-2, "check_dtype": False, "check_device": False}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def halves(*shapes):
    return [torch.randn(shape, device="cuda", dtype=torch.half, requires_grad=True) for shape in shapes]


def with_gradients(function, inputs):
    out = function(*inputs)
    weights = torch.arange(out.numel(), device=out.device).cos().view(out.shape).to(out.dtype)
    return out, *torch.autograd.grad(out, inputs, weights)


def assert_agree(on_gpu, reference, inputs):
    doubles = [x.detach().cpu().double().requires_grad_() for x in inputs]
    assert_close(with_gradients(on_gpu, inputs), with_gradients(reference, doubles), **ROUGH)


def plain_attention(*inputs, **options):
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(*inputs, **options)


@pytest.mark.parametrize("backend", FUSED, ids=str)
@pytest.mark.parametrize("options", [{}, {"is_causal": True, "scale": 0.3}], ids=str)
def test_each_backend_gives_attentions_values_and_gradients(backend, options):
    def fused(*inputs):
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(*inputs, **options)

    assert_agree(fused, lambda *inputs: plain_attention(*inputs, **options), halves(*[(2, 3, 9, 16)] * 3))


def test_grouped_queries_and_wider_values():
    def attend(*inputs):
        return F.scaled_dot_product_attention(*inputs, enable_gqa=True)

    for width in (16, 24):
        assert_agree(attend, attend, halves((2, 4, 5, 16), (2, 2, 7, 16), (2, 2, 7, width)))


def test_a_learnt_mask_gets_its_gradient():
    inputs = halves((2, 3, 5, 8), (2, 3, 7, 8), (2, 3, 7, 8), (1, 3, 5, 7))
    assert "Efficient" in F.scaled_dot_product_attention(*inputs).grad_fn.name()
    assert_agree(F.scaled_dot_product_attention, plain_attention, inputs)


@pytest.mark.parametrize("backend", FUSED, ids=str)
def test_dropout_uses_one_mask_in_both_passes_and_saves_none(backend):
    query, key = halves(*[(1, 2, 64, 64)] * 2)
    value = torch.eye(64, device="cuda").half().expand(1, 2, 64, 64).clone().requires_grad_()
    saved = []
    with sdpa_kernel(backend), torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        torch.manual_seed(1)
        kept = F.scaled_dot_product_attention(query, key, value, dropout_p=0.25) != 0
    assert sum(x.numel() for x in saved) < 4.1 * query.numel()
    assert 0.7 < kept.float().mean() < 0.8

    def fused(*inputs):
        torch.manual_seed(1)
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(*inputs, dropout_p=0.25)

    assert_agree(fused, lambda q, k, v: ((q @ k.mT / 8).softmax(-1) * kept.cpu() / 0.75) @ v, [query, key, value])


@pytest.mark.parametrize(
    "op",
    [
        lambda q: aten._scaled_dot_product_flash_attention(q, q, q),
        lambda q: aten._scaled_dot_product_efficient_attention(q, q, q, None, True),
        lambda q: aten._scaled_dot_product_cudnn_attention(q, q, q, None, True),
        lambda q: aten._flash_attention_forward(q, q, q, None, None, 3, 3, 0.0, False, False),
        lambda q: aten._efficient_attention_forward(q, q, q, None, None, None, None, None, 0.0, 0, True),
    ],
)
def test_results_are_laid_out_as_the_meta_kernels_say(op):
    def layouts(results):
        return [(x.shape, x.stride(), x.dtype) if isinstance(x, torch.Tensor) else x for x in results]

    query = torch.randn(2, 3, 5, 8).half()
    assert layouts(op(query.cuda())) == layouts(op(query.to("meta")))


def test_the_log_sum_exp_is_real():
    query = torch.randn(2, 3, 5, 16).half()
    lse = aten._scaled_dot_product_flash_attention(*[query.cuda()] * 3)[1]
    assert_close(lse, (query.float() @ query.float().mT / 4).logsumexp(-1), **ROUGH)


@needs_attention_windows
@pytest.mark.parametrize("window", [(-1, -1), (-1, 0), (2, 1)])
def test_sequences_of_many_lengths(window):
    starts = {"query": [0, 3, 3, 8], "key": [0, 4, 6, 13]}
    tables = [torch.tensor(each, device="cuda", dtype=torch.int32) for each in starts.values()]

    def reference(query, key, value):
        parts = []
        for (a, b), (c, d) in zip(*map(itertools.pairwise, starts.values()), strict=True):
            ahead = torch.arange(d - c) - (torch.arange(b - a)[:, None] + (d - c) - (b - a))
            mask = ((window[1] < 0) | (ahead <= window[1])) & ((window[0] < 0) | (ahead >= -window[0]))
            heads = [x.transpose(0, 1) for x in (query[a:b], key[c:d], value[c:d])]
            parts.append(plain_attention(*heads, attn_mask=mask).transpose(0, 1))
        return torch.cat(parts)

    inputs = halves((8, 2, 16), (13, 2, 16), (13, 2, 16))
    assert_agree(lambda *each: varlen_attn(*each, *tables, 5, 7, window_size=window), reference, inputs)


@needs_paged_attention
def test_paged_keys():
    query, key, value = (x.detach() for x in halves((2, 2, 16), (4, 256, 2, 16), (4, 256, 2, 16)))
    starts, used, pages = (torch.tensor(x, device="cuda").int() for x in ([0, 1, 2], [300, 5], [[2, 0], [3, 0]]))
    out = varlen_attn(query, key, value, starts, None, 1, 300, seqused_k=used, block_table=pages)
    keys = [x[[2, 0]].flatten(0, 1)[:300].transpose(0, 1) for x in (key, value)]
    assert_close(out[0], plain_attention(query[0, :, None], *keys)[:, 0], **ROUGH)


def test_jagged_tensors_attend():
    parts = [torch.randn(length, 2, 8, device="cuda") for length in (3, 5)]
    jagged = torch.nested.nested_tensor(parts, layout=torch.jagged).transpose(1, 2)
    out = F.scaled_dot_product_attention(jagged, jagged, jagged)
    assert_close(list(out.unbind()), [plain_attention(*[part.transpose(0, 1)] * 3) for part in parts], **ROUGH)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_strided_nested_tensors_take_a_fused_backend(dtype):
    parts = [torch.randn(length, 2, 8, device="cuda", dtype=dtype) for length in (3, 5)]
    leaf = torch.nested.nested_tensor(parts, requires_grad=dtype == torch.float16)
    nested = leaf.transpose(1, 2)
    backend = SDPBackend.FLASH_ATTENTION if leaf.requires_grad else SDPBackend.EFFICIENT_ATTENTION
    assert torch._fused_sdp_choice(nested, nested, nested) == backend.value
    with torch.inference_mode(not leaf.requires_grad):
        out = F.scaled_dot_product_attention(nested, nested, nested)
    expected = [F.scaled_dot_product_attention(*[part.requires_grad_().transpose(0, 1)] * 3) for part in parts]
    assert_close(list(out.unbind()), expected, **ROUGH)
    assert out.transpose(1, 2).is_contiguous()
    if leaf.requires_grad:
        out.transpose(1, 2).to_padded_tensor(0).sum().backward()
        sum(each.sum() for each in expected).backward()
        assert_close(list(leaf.grad.unbind()), [part.grad for part in parts], **ROUGH)


def test_attention_is_queued_and_a_replay_drops_anew():
    (query,) = halves((1, 2, 16, 16))
    with blocked():
        F.scaled_dot_product_attention(query, query, query, dropout_p=0.5).sum().backward()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), torch.no_grad():
        out = F.scaled_dot_product_attention(query, query, query, dropout_p=0.5)
    graph.replay()
    first = out.clone()
    graph.replay()
    assert not first.equal(out)


@pytest.fixture(params=["small", "large"])
def planned_each_way(request):
    with as_if_large(request.param == "large"):
        _C.clear_plans()
        yield


@pytest.mark.usefixtures("planned_each_way")
def test_rms_norm_is_fused():
    inputs = halves((3, 4, 8), (4, 8))
    assert F.rms_norm(inputs[0], (4, 8), inputs[1]).grad_fn.name() == "FusedRmsNormBackward0"
    assert_agree(*[lambda x, weight: F.rms_norm(x, (4, 8), weight, 1e-3)] * 2, inputs)


@pytest.mark.usefixtures("planned_each_way")
def test_batch_norm_in_steps_over_uneven_ranks():
    whole, weight, bias, gradient = (torch.randn(shape) for shape in ((5, 3, 4), (3,), (3,), (5, 3, 4)))
    running = [torch.zeros(3), torch.ones(3)]
    ours = [x.cuda() for x in running]
    expected = F.batch_norm(whole.requires_grad_(), *running, weight, bias, True)
    expected.backward(gradient)

    parts, gradients = whole.detach().cuda().split([2, 3]), gradient.cuda().split([2, 3])
    weight, counts = weight.cuda(), torch.tensor([8.0, 12], device="cuda")
    means, invstds = map(torch.stack, zip(*(torch.batch_norm_stats(part, 1e-5) for part in parts), strict=True))
    both = torch.batch_norm_gather_stats_with_counts(parts[0], means, invstds, *ours, 0.1, 1e-5, counts)
    out = torch.cat([torch.batch_norm_elemt(part, weight, bias.cuda(), *both, 1e-5) for part in parts])
    pairs = list(zip(gradients, parts, strict=True))
    sums = sum(
        torch.stack(torch.batch_norm_backward_reduce(*pair, *both, weight, True, False, False)[:2]) for pair in pairs
    )
    back = torch.cat([torch.batch_norm_backward_elemt(*pair, *both, weight, *sums, counts.int()) for pair in pairs])
    assert_close([out, back, *ours], [expected, whole.grad, *running], check_device=False, atol=1e-4, rtol=1e-4)


@pytest.mark.usefixtures("planned_each_way")
def test_products_accumulate_in_float32():
    a = torch.full((2, 8, 300), 300.0, device="cuda").half()
    exact = 300.0**3
    assert torch.bmm(a, a.mT, out_dtype=torch.float32).unique().tolist() == [exact]
    out = torch.empty(8, 8, device="cuda")
    torch.addmm(a[0, :, :8], a[0], a[0].T, out_dtype=torch.float32, beta=0, out=out)
    assert out.unique().tolist() == [exact]
    assert (a @ a.mT).isinf().all()
    with pytest.raises(RuntimeError, match="out_dtype must be"):
        torch.mm(a[0].float(), a[0].float().T, out_dtype=torch.half)


def test_grouped_products_read_their_offsets_on_the_device():
    a, b = torch.randn(48, 16, device="cuda").bfloat16(), torch.randn(2, 32, 16, device="cuda").bfloat16().mT
    ends = torch.tensor([16, 48], device="cuda").int()
    with blocked():
        out = torch._grouped_mm(a, b, ends)
    assert_close(out, torch.cat([a[:16] @ b[0], a[16:] @ b[1]]), **ROUGH)

    a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn)
    rows, columns = torch.rand(48, device="cuda"), torch.rand(2, 32, device="cuda")
    left, right = a.float() * rows[:, None], b.float() * columns[:, None]
    out = torch._scaled_grouped_mm(a, b, rows, columns, ends, out_dtype=torch.bfloat16)
    assert_close(out, torch.cat([left[:16] @ right[0], left[16:] @ right[1]]), **ROUGH)


@pytest.mark.usefixtures("planned_each_way")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.avg_pool3d(x, 2),
        lambda x: F.interpolate(x, size=3, mode="bilinear", antialias=True),
        lambda x: F.multi_margin_loss(x[0, 0], torch.arange(4, device=x.device)),
        lambda x: torch.view_as_real(torch.fft.rfft(x)),
        lambda x: x.log_softmax(-1, dtype=torch.promote_types(x.dtype, torch.float32)),
    ],
)
def test_half_precision_that_the_cpu_lacks(function):
    assert_agree(function, function, halves((2, 2, 4, 4)))


def test_lu_without_pivots():
    matrix = torch.randn(2, 4, 3, device="cuda", dtype=torch.double)
    _, lower, upper = torch.linalg.lu(matrix, pivot=False)
    assert_close(lower @ upper, matrix)
    _, pivots, info = torch.linalg.lu_factor_ex(torch.ones(3, 3, device="cuda"), pivot=False)
    assert (pivots.tolist(), info.item()) == ([1, 2, 3], 2)


def test_cudnns_convolutions():
    x, weight, bias = (torch.randn(shape, device="cuda") for shape in ((1, 2, 5, 5), (3, 2, 3, 3), (3,)))
    fused = torch.cudnn_convolution_relu(x, weight, bias, (2, 2), (1, 1), (1, 1), 1)
    assert_close(fused, F.conv2d(x, weight, bias, 2, 1).relu())


def test_an_operator_with_no_kernel_is_unsupported_and_the_cpu_gains_none():
    with pytest.raises(keel.Unsupported, match="_cslt_compress is not available"):
        torch._cslt_compress(torch.ones(32, 32, device="cuda").half())
    with pytest.raises(NotImplementedError, match="'CPU' backend"):
        torch.batch_norm_stats(torch.ones(2, 2), 1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.pad(x, [1] * 4, "reflect"),
        lambda x: F.pad(x, [1] * 4, "replicate"),
        lambda x: F.channel_shuffle(x, 2),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
    ],
    ids=["reflect", "replicate", "shuffle", "unpool"],
)
def test_some_results_are_contiguous_though_the_image_has_channels_last(call):
    x = torch.randn(2, 4, 6, 6).contiguous(memory_format=torch.channels_last)
    assert call(x.cuda()).view(2, -1).cpu().equal(call(x).reshape(2, -1))


def test_only_later_releases_limit_the_dropout_of_cudnns_attention():
    x = torch.ones(1, 2, 16, 64, dtype=torch.float16, device="cuda")
    call = torch.backends.cuda.SDPAParams(x, x, x, None, 0.1, False, False)
    assert torch.backends.cuda.can_use_cudnn_attention(call) != LIMITS_CUDNN_DROPOUT
