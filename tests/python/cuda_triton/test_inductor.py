"""torch.compile is the real Inductor. The sanitizer is on, so a false report fails a test too."""

import copy
import linecache

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def kernels_of(call):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    return [event.name for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]


@pytest.mark.parametrize(
    "options",
    [{}, {"mode": "reduce-overhead"}, {"mode": "max-autotune"}, {"dynamic": True}, {"backend": "cudagraphs"}],
    ids=lambda options: str(*options.values()),
)
def test_training_gives_the_eager_losses(options):
    model = nn.Sequential(nn.Embedding(20, 24), nn.LayerNorm(24), nn.GELU(), nn.Linear(24, 20)).cuda()
    twin = copy.deepcopy(model)
    runs = [(torch.compile(model, **options), torch.optim.SGD(model.parameters(), 0.5))]
    runs.append((twin, torch.optim.SGD(twin.parameters(), 0.5)))
    for step in range(4):
        tokens, losses = torch.randint(20, (6 + step * ("dynamic" in options),), device="cuda"), []
        for forward, optimizer in runs:
            optimizer.zero_grad()
            loss = F.cross_entropy(forward(tokens), tokens)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_a_chain_is_one_kernel_and_holds_no_intermediate():
    x = torch.randn(1 << 16, device="cuda")
    chain = torch.compile(lambda x: (x.sin() * 2 + x.cos()).relu())
    torch.testing.assert_close(chain(x), (x.sin() * 2 + x.cos()).relu())
    torch.cuda.reset_peak_memory_stats()
    (name,) = kernels_of(lambda: chain(x))
    assert name.startswith("keel(triton_poi_fused")
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() == x.nbytes


def test_a_long_scan_whose_programs_wait_for_each_other():
    x = torch.randint(9, (100_000,), device="cuda")
    assert torch.compile(lambda x: x.cumsum(0))(x).equal(x.cumsum(0))


def test_a_template_that_fits_is_chosen():
    a, b = (torch.randn(shape, device="cuda").half() for shape in ((100, 72), (72, 40)))
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    product = torch.compile(lambda a, b: (a @ b).relu(), options=options)
    torch.testing.assert_close(product(a, b), (a @ b).relu(), atol=0.02, rtol=0.01)
    assert kernels_of(lambda: product(a, b))[0].startswith("keel(triton_tem_fused")


def test_flex_attention_matches_sdpa():
    inputs = [torch.randn(1, 2, 200, 16, device="cuda", dtype=torch.half, requires_grad=True) for _ in range(3)]
    mask = create_block_mask(lambda batch, head, query, key: query >= key, None, None, 200, 200)
    results = (
        torch.compile(flex_attention)(*inputs, block_mask=mask),
        F.scaled_dot_product_attention(*inputs, is_causal=True),
    )
    ours, theirs = ((each, *torch.autograd.grad(each.sum(), inputs)) for each in results)
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0.01)


@pytest.mark.parametrize("backend", ["inductor", "aot_eager", "eager"])
def test_a_report_names_the_compiled_functions_own_line(backend):
    def forward(x, weight):
        hidden = x + 1
        return hidden @ weight

    x = torch.ones(4, 4, device="cuda")
    for _ in range(2):
        torch.compile(forward, backend=backend)(x, torch.empty(4, 4, device="cuda"))
    torch.cuda.synchronize()
    (report,) = torch.keel.sanitizer.reports()
    torch.keel.sanitizer.clear()
    assert linecache.getline(*report.second.place).strip() == "return hidden @ weight"
