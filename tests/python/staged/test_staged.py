"""PyTorch on a driver whose memory the CPU cannot address. run_all.py runs this file once for each driver."""

import io

import networks
import pytest
import torch
from support import assert_same, blocked


@pytest.mark.parametrize("train", [networks.train_gpt, networks.train_and_evaluate_cnn])
def test_models_train_to_the_cpus_losses(train):
    counts = train()
    assert counts["staged"] > counts["queued"] / 2


def test_staging_does_not_make_the_caller_wait():
    x = torch.ones(8, device="keel")
    with blocked():
        y = (x + x).sum()
    assert y == 16


def test_views_that_overlap_or_have_gaps():
    def work(x):
        x[:, 1].mul_(x[:, 2])
        x[1:3].add_(x[1:3])
        torch.index_select(x[0], 0, torch.tensor([3, 1], device=x.device), out=x[4, ::3])
        x[5] = torch.arange(4)
        return x, x.t().nonzero(), x[:, 3].cumsum(0), torch.cat([x[:0], x]).cpu().to(x.device, torch.half)

    x = torch.randn(6, 4)
    for _ in range(2):
        assert_same(work(x.keel()), work(x.clone()))


def test_two_streams_may_write_interleaved_columns():
    x, side = torch.zeros(16, 2, device="keel"), torch.keel.Stream()
    torch.keel.synchronize()
    for stream, column in [(side, 0), (torch.keel.current_stream(), 1)] * 50:
        with stream:
            x[:, column] += 1
    torch.keel.synchronize()
    assert x.eq(50).all()


@pytest.mark.parametrize("rows", [16, 5000])
def test_a_view_is_written_back_without_its_gaps(rows):
    x, side = torch.zeros(rows, 32, device="keel"), torch.keel.Stream()

    # The other half is written between this operator's download and its upload.
    @torch.library.custom_op(f"staged::meanwhile_{rows}", mutates_args=["half"], device_types="cpu")
    def meanwhile(half: torch.Tensor) -> None:
        half.fill_(1)
        with side:
            x[:, 16:].fill_(2)
        side.synchronize()

    torch.keel.synchronize()
    meanwhile(x[:, :16])
    assert x.cpu().equal(torch.tensor([1.0] * 16 + [2.0] * 16).expand(rows, 32))


@pytest.mark.parametrize(
    ("shape", "view"),
    [
        ((5000, 2), lambda x: x[:, 1]),
        ((30, 20, 10), lambda x: x[..., ::2]),
        ((30, 20, 10), lambda x: x[1::2, :17, 3:5].permute(2, 0, 1)),
        ((3, 1 << 19), lambda x: x[:, 5:9]),
        ((9000,), lambda x: x.as_strided((70, 70), (7, 5))),
    ],
    ids=["column", "even", "block", "far apart", "overlapping"],
)
def test_every_element_of_a_view_is_written_back(shape, view):
    x = torch.randn(shape)
    view(there := x.keel()).fill_(7)
    view(x).fill_(7)
    assert_same(there, x)


def test_copies_of_every_kind():
    x = torch.randn(5, 3)
    there = x.pin_memory().t().to("keel:0", torch.double, non_blocking=True)[1:].to("keel:1", torch.float)
    back = there.to("cpu", torch.double, non_blocking=True)
    torch.keel.synchronize(1)
    assert torch.equal(back, x.t()[1:].double())
    assert torch.equal(there[:, ::2].cpu(), x.t()[1:, ::2])
    file = io.BytesIO()
    torch.save(there.clone().to("keel:0"), file)
    assert_same(torch.load(io.BytesIO(file.getvalue())), x.t()[1:])


def test_a_kernels_error_and_running_out_of_memory_leave_the_device_working():
    x = torch.ones(4, device="keel")
    x[torch.tensor([9], device="keel")]
    with pytest.raises(IndexError):
        torch.keel.synchronize()
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 34, device="keel")
    assert x.sum() == 4


def test_other_libraries_operators_and_nested_tensors():
    @torch.library.custom_op("staged::double_", mutates_args=["x"], device_types="cpu")
    def double_(x: torch.Tensor) -> torch.Tensor:
        return x.mul_(2) + 1

    x = torch.ones(3, device="keel")
    assert_same([double_(x), x], [torch.full((3,), 3.0), torch.full((3,), 2.0)])
    nested = torch.nested.nested_tensor([-x, x[:2]]).relu_()
    assert_same(nested.unbind(), (torch.zeros(3), torch.full((2,), 2.0)))


def test_a_graph_replays():
    x, graph = torch.ones(4, device="keel"), torch.keel.Graph()
    with torch.keel.graph(graph):
        y = (x * 2).clone()
    x.add_(1)
    graph.replay()
    assert y.tolist() == [4] * 4
