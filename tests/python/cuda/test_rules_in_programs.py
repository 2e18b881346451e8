"""The rules that need a process of their own: other models, asserts and forks."""

import pytest
import releases
from support import keel_run, run_forked, write


def test_an_old_card_has_no_float8_and_less_bfloat16():
    code = """
    import pytest
    from torch.nn.attention import SDPBackend, sdpa_kernel
    x, one = torch.ones(16, 16, device="cuda", dtype=torch.bfloat16), torch.ones((), device="cuda")
    assert (x @ x)[0, 0] == 16
    with pytest.raises(RuntimeError, match="compute capability 8.0 or higher"):
        torch.mm(x, x, out_dtype=torch.float32)
    with pytest.raises(RuntimeError, match="No available kernel"), sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        torch.nn.functional.scaled_dot_product_attention(*[x[None, None]] * 3)
    with pytest.raises(RuntimeError, match="compute capability >= 9.0 or 8.9"):
        torch._scaled_mm(x.to(torch.float8_e4m3fn), x.to(torch.float8_e4m3fn).t(), one, one)
    """
    run_forked(code, KEEL_GPU="t4")


def test_cudnns_attention_on_blackwell():
    code = """
    def can_use(query_features, dropout):
        query, value = (torch.ones(1, 2, 8, size, device="cuda").half() for size in (query_features, 128))
        call = torch.backends.cuda.SDPAParams(query, query, value, None, dropout, False, False)
        return torch.backends.cuda.can_use_cudnn_attention(call)

    assert [can_use(192, 0), can_use(264, 0), can_use(128, 0.125)] == [True, False, True]
    print(can_use(128, 0.1))
    """
    assert run_forked(code, KEEL_GPU="b200").stdout == f"{not releases.LIMITS_CUDNN_DROPOUT}\n"


def test_an_assert_names_the_index_and_the_line_and_is_final(tmp_path):
    code = """
    import pytest, torch
    table, other = torch.ones(4, 2, device="cuda"), torch.cuda.Stream()
    torch.nn.functional.embedding(torch.tensor([1, 9], device="cuda"), table)
    for use in (torch.cuda.synchronize, table.neg, table.cpu, other.synchronize, torch.cuda.synchronize):
        with pytest.raises(torch.AcceleratorError, match="^CUDA error: device-side assert triggered") as caught:
            use()
    print(caught.value)
    """
    message = keel_run("--gpu", "t4", write(tmp_path / "lookup.py", code)).stdout
    assert "aten::index_select: index 9 is out of bounds for dimension 0 with size 4" in message
    assert "lookup.py:3  torch.nn.functional.embedding(" in message


@pytest.mark.parametrize(
    "call",
    [
        "torch.multinomial(x - 2, 1)",
        "torch.nn.functional.binary_cross_entropy(x * 2, x)",
        "torch.nn.functional.one_hot(x.long(), 1)",
        "torch._assert_async(x.sum() < 0)",
    ],
)
def test_other_values_assert_too(call):
    code = f"x = torch.ones(4, device='cuda'); {call}; print('queued', flush=True); x.tolist()"
    result = run_forked(code, status=1, KEEL_GPU="t4")
    assert (result.stdout, "device-side assert triggered" in result.stderr) == ("queued\n", True)


FORK = """
import os
{}
if os.fork() == 0:
    try:
        print(torch.ones(1).cuda().item(), flush=True)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize(
    ("before", "printed"),
    [
        ("torch.cuda.device_count(); torch.manual_seed(0)", "1.0"),
        ("os.environ['PYTORCH_NVML_BASED_CUDA_CHECK'] = '1'; torch.cuda.is_available()", "1.0"),
        ("torch.cuda.is_available()", "Cannot re-initialize CUDA in forked subprocess"),
        ("torch.ones(1, requires_grad=True).backward()", "CUDA error: initialization error"),
    ],
)
def test_what_poisons_a_fork(before, printed):
    assert run_forked(FORK.format(before), KEEL_GPU="t4").stdout.startswith(printed)
