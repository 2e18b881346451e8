"""Memory outside PyTorch's allocator, and the verdict where its estimates decide."""

import json

import pytest
from support import keel_run, write

MIB = 1 << 20
LEAVING = "x = torch.empty(torch.cuda.mem_get_info()[0] - ({} << 20), dtype=torch.uint8, device='cuda')"


@pytest.mark.parametrize(("spare", "fits"), [(400, True), (40, None), (-40, None), (-400, False)])
def test_a_margin_within_the_estimates_error_is_unknown(answered, spare, fits):
    summary, answer = answered(LEAVING.format(spare), status=int(not fits))
    assert answer["fits"] is fits
    assert answer["estimates"]["context"] == 518 * MIB
    assert ("keel: unknown: it is too close to call" in summary) == (fits is None)


# The small block pins the first segment, which a much smaller device would have given back.
PINNING = """
    def take(mebibytes):
        return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")

    free = torch.cuda.mem_get_info()[0] >> 20
    take(35_000)
    large, small = take(36_000), take(1000)
    del large
    take(free - 35_000 + {})
"""


@pytest.mark.parametrize(("lacking", "fits"), [(40, None), (400, False)])
def test_a_near_miss_is_unknown_though_a_smaller_device_would_fit(answered, lacking, fits):
    answer = answered(PINNING.format(lacking), status=1)[1]
    assert answer["margin"] > 1000 * MIB
    assert answer["fits"] is fits


RANK = """
    import torch, torch.distributed as dist
    dist.init_process_group("nccl")
    x = torch.ones(16, device="cuda")
    {}
"""


@pytest.mark.parametrize(
    ("gpu", "call", "mebibytes"),
    [
        ("h100", "dist.all_reduce(x)", 600),
        ("l40s", "dist.all_reduce(x)", 100),
        ("h100", "dist.all_to_all_single(x.clone(), x)", 600 + 7 * 384 + 8 * 24),
        ("h100", "dist.all_reduce(x); dist.send(x, 1); dist.recv(x, 1); dist.send(x, 8)", 600 + 384 + 24),
        ("h100", "dist.all_reduce(x); dist.new_group([0, 1]); dist.all_reduce(x, group=dist.new_group([0, 2]))", 1200),
    ],
)
def test_nccls_buffers_follow_the_link_the_peers_and_the_groups_that_are_used(tmp_path, gpu, call, mebibytes):
    script, report = write(tmp_path / "rank.py", RANK.format(call)), tmp_path / "report.json"
    keel_run("--gpu", gpu, "--dry-run", "--ranks", "16", "--report", report, script, TORCH_DIST_USE_NCCL2="0")
    assert json.loads(report.read_text())["memory"][0]["estimates"]["nccl"] == mebibytes * MIB


def test_nccl_fails_where_the_cache_has_left_it_no_room(dry_run):
    code = "import torch.distributed as dist; dist.init_process_group('nccl')\n"
    code += LEAVING.format(10) + "\ndist.all_to_all_single(x[:8], x[8:16])"
    assert "ncclUnhandledCudaError" in dry_run(code, "--ranks", 8, status=1).stderr
