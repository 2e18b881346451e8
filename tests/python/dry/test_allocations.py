"""What ``--gpu`` takes from the allocator beyond the results."""

import pytest
import releases
from allocation_table import agree, peak, read, table_of

from fidelity import HOME

KEPT = {"TORCH_CUBLAS_WORKSPACE_CACHE": "1"}
SEPARATE = not releases.UNIFIES_BLAS_WORKSPACES

WORKSPACES = """
import threading
x = torch.ones(8, 8, device="cuda")
def held(action=lambda: x @ x):
    action()
    return (torch.cuda.memory_allocated() - 512) >> 10
"""


def test_each_call_takes_what_cudas_host_code_does(dry_run):
    ours, theirs = read(dry_run(HOME / "probes" / "allocations.py").stdout), table_of(releases.RELEASE)
    assert ours.keys() == theirs.keys()
    assert {call: (ours[call], cudas) for call, cudas in theirs.items() if not agree(call, ours[call], cudas)} == {}


# These are an H200's, with cuFFT's workspace.
TRANSFORMS = {
    "x = f(64, 65536); torch.fft.rfft(x)": "+16777728 +16777728 -2 | +33554432 +33554432 +33554432 -3 -1",
    "x = f(1024, 1024, grad=False); torch.fft.irfft(x)": "+8388608 +8380416 +8388608 +8380416 -4 -3 -1",
    "x = f(1024, 1024, grad=False); torch.fft.rfft(x, 1009)": "+4136960 +8265728 -2",
    "x = f(256, 32, 32, grad=False); torch.fft.rfft(x, 1009)": "+33062912 +33095680 +66125824 -3 -1",
    "x = f(8, 8, 32, 32, 32); torch.fft.rfftn(x, dim=(2, 3, 4))": "+8912896 | +16777216 +16777216 -1",
}


def test_a_transform_takes_what_it_did_on_a_gpu(dry_run, tmp_path):
    (calls := tmp_path / "calls.txt").write_text("\n".join(TRANSFORMS))
    ours = read(dry_run(HOME / "probes" / "allocations.py", arguments=[calls]).stdout)
    assert [call for call, gpus in TRANSFORMS.items() if not agree("# roughly", ours[call], gpus)] == []


def test_what_the_hollow_gpu_cannot_tell(dry_run, tmp_path):
    matrix, workspace = 4 * 600 * 600, 8519680
    bounds = {
        # An H200 took this much, with its blocks rounded up.
        "x = f(5, 5, grad=False); torch.linalg.eigvals(x)": (0.97 * 135680, 135680),
        # The CPU's profiler shows these for the same host code, with a large norm.
        "x = f(600, 600, grad=False); x.matrix_exp()": (13 * matrix, 13 * matrix + workspace),
        "x = f(3, 600, 600, grad=False); x.matrix_exp()": (33 * matrix, 33 * matrix + workspace),
        # cuFFT's manual allows a workspace of eight signals for a long prime.
        "x = f(64, 8209, grad=False).cfloat(); torch.fft.fft(x)": (5 * 64 * 8209 * 8, 9 * 64 * 8209 * 8),
        # With no repeats, both sides are sorted together beside their distinct values.
        "x, y = i(1000), i(500000); torch.isin(x, y)": (48 * 501000, 57 * 501000),
    }
    (calls := tmp_path / "calls.txt").write_text("\n".join(bounds))
    ours = read(dry_run(HOME / "probes" / "allocations.py", arguments=[calls]).stdout)
    assert {call: ours[call] for call, (least, most) in bounds.items() if not least <= peak(ours[call]) <= most} == {}


def test_each_thread_and_stream_has_a_workspace(on_a100):
    on_a100(
        f"""{WORKSPACES}
assert held(lambda: x + x) == 0
assert held() == held() == 8320
with torch.cuda.stream(torch.cuda.Stream()):
    assert held() == 2 * 8320
for _ in range(2):  # The second takes over the first one's handle.
    thread = threading.Thread(target=held)
    thread.start()
    thread.join()
    while os.path.exists(f"/proc/self/task/{{thread.native_id}}"):
        pass
    assert held() == 3 * 8320
assert held(torch.cuda.empty_cache) == 3 * 8320
assert held(torch._C._cuda_clearCublasWorkspaces) == 0
""",
        **KEPT,
    )


def test_a_workspace_outlives_its_product_unless_the_release_frees_it(on_a100):
    code = f"{WORKSPACES}print(held(), torch.cuda.max_memory_allocated() >> 10)"
    assert on_a100(code).stdout == f"{0 if releases.FREES_BLAS_WORKSPACES else 8320} 8321\n"


@pytest.mark.parametrize(
    ("model", "variables", "kibibytes"),
    [
        ("h100", {}, 32768 + SEPARATE * 1024),
        ("b200", {}, (32768 if releases.HAS_LARGE_BLACKWELL_WORKSPACE else 8320) + SEPARATE * 1024),
        ("t4", {"CUBLAS_WORKSPACE_CONFIG": ":16:8"}, 128 + SEPARATE * 128),
        ("t4", {"CUBLAS_WORKSPACE_CONFIG": "large"}, 8320 + SEPARATE * 1024),
        ("t4", {"TORCH_CUBLASLT_UNIFIED_WORKSPACE": "1"}, 8320),
        ("t4", {"TORCH_CUBLASLT_UNIFIED_WORKSPACE": "0", "CUBLASLT_WORKSPACE_SIZE": "64"}, 8320 + 64),
    ],
)
def test_the_workspaces_size(on_a100, model, variables, kibibytes):
    code = f"{WORKSPACES}print(held(lambda: torch.nn.functional.linear(x @ x, x, x[0])))"
    assert on_a100(code, "--gpu", model, **KEPT, **variables).stdout == f"{kibibytes}\n"


def test_a_product_does_not_take_the_workspace_of_an_earlier_one_with_another_beta(on_a100):
    code = f"{WORKSPACES}print(*[held(lambda: torch.addmm(x[0], x, x, beta=beta)) for beta in (2, 1)])"
    variables = {"TORCH_CUBLASLT_UNIFIED_WORKSPACE": "0", "CUBLASLT_WORKSPACE_SIZE": "64"}
    assert on_a100(code, "--gpu", "t4", **KEPT, **variables).stdout == f"8320 {8320 + 64}\n"


def test_the_context_counts_against_the_capacity(dry_run):
    dry_run(
        """
        import pytest
        free, total = torch.cuda.mem_get_info()
        assert total - free == 518 << 20
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(free + 1, dtype=torch.uint8, device="cuda")
        torch.empty(free - (2 << 20), dtype=torch.uint8, device="cuda")
        """
    )


def test_the_encoders_fast_paths_compute_what_the_cpus_do(on_a100):
    on_a100(
        """
        import copy
        torch.set_grad_enabled(False)
        layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
        torch.nn.init.normal_(layer.self_attn.in_proj_bias)
        def results(layer, x, padding):
            attend = layer.self_attn
            attended = attend(x, x, x, average_attn_weights=False), attend(x, x, x)
            return layer(x), layer(x, src_key_padding_mask=padding), attended
        x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])
        on_device = results(copy.deepcopy(layer).cuda(), x.cuda(), padding.cuda())
        torch.testing.assert_close(on_device, results(layer, x, padding), check_device=False)
        """
    )
