"""Arithmetic on memory that nothing wrote."""

import random

import pytest
import torch
import torch.nn.functional as F
from support import blocked


def empty(*shape, **options):
    return torch.empty(shape, device="cuda", **options)


def ones(*shape):
    return torch.ones(shape, device="cuda")


def at(*indices):
    return torch.tensor(indices, device="cuda")


def reports():
    found = torch.keel.sanitizer.reports()
    torch.keel.sanitizer.clear()
    assert {report.kind for report in found} <= {"unwritten"}
    return found


def is_unwritten(tensor):
    tensor.ne(0)
    return bool(reports())


@pytest.fixture
def table():
    """Its first two rows are written."""
    table = empty(4, 3)
    table[:2] = 1
    return table


def test_a_report_has_both_lines_and_does_not_spread():
    fresh = torch.empty(4, device="cuda")
    with blocked():
        (fresh.to(torch.half) * 2).sum()
    (report,) = reports()
    assert "unwritten" in str(report)
    assert "fresh = torch.empty(4" in str(report)
    assert "(fresh.to(torch.half) * 2).sum()" in str(report)
    assert (report.second.op, report.allocation.line + 2) == ("aten::mul", report.second.place.line)


MOVES = {
    "clone": torch.clone,
    "transposed copy": lambda x: x.t().contiguous(),
    "conversion": lambda x: x.double(),
    "other device": lambda x: x.to("cuda:1"),
    "cat": lambda x: torch.cat([x, torch.zeros_like(x)], 1),
    "stack": lambda x: torch.stack([x, x], 2),
    "pad": lambda x: F.pad(x, (1, 1), value=3),
    "repeat": lambda x: x.repeat(1, 2),
    "flip": lambda x: x.flip(0),
    "roll": lambda x: x.roll(1, 0),
    "triu": torch.triu,
    "index": lambda x: x[torch.tensor([3, 0], device=x.device)],
    "embedding": lambda x: F.embedding(torch.tensor([[1, 2]], device=x.device), x),
    "gather": lambda x: x.gather(0, torch.tensor([[0, 3, 1]], device=x.device)),
    "boolean index": lambda x: x[torch.eye(4, 3, dtype=torch.bool, device=x.device)],
    "where": lambda x: x.where(torch.eye(4, 3, dtype=torch.bool, device=x.device), 0),
    "masked_fill": lambda x: x.masked_fill(torch.eye(4, 3, dtype=torch.bool, device=x.device), 2),
    "index_put": lambda x: x.index_put([torch.tensor([3], device=x.device)], x[0].clone()),
    "index_copy": lambda x: x.index_copy(0, torch.tensor([0, 3], device=x.device), x[[2, 1]]),
    "scatter": lambda x: x.scatter(0, torch.tensor([[2, 3, 0]], device=x.device), 5),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_move_is_silent_and_carries_each_elements_state(name, table):
    model = torch.ones(4, 3)
    model[2:] = torch.nan
    moved, expected = MOVES[name](table), MOVES[name](model.cuda()).isnan().flatten().tolist()
    assert not reports()
    assert [is_unwritten(element) for element in moved.flatten()] == expected


def test_strided_writes_are_followed_exactly():
    chance, fresh, written = random.Random(0), empty(6, 7), torch.zeros(6, 7, dtype=torch.bool)

    def part():
        return tuple(slice(chance.randrange(6), None, chance.randrange(2, 5)) for _ in range(2))

    for _ in range(40):
        to, read = part(), part()
        fresh[to], written[to] = 1, True
        assert is_unwritten(fresh[read]) == (not written[read].all())


@pytest.mark.parametrize(
    "use",
    [
        lambda table, row: table.index_add_(0, at(row), ones(1, 3)),
        lambda table, row: table.index_put_([at(row)], ones(3), accumulate=True),
        lambda table, row: table.scatter_reduce(0, at([row]), ones(1, 1), "amax"),
        lambda table, row: F.embedding_bag(at([0, row]), table),
        lambda table, row: ones(4, 3).index_add_(0, at(0), table[row, None]),
        lambda table, row: torch.addmm(table, ones(4, 2), ones(2, 3), beta=row - 1),
        lambda table, row: F.scaled_dot_product_attention(*[table[None, None, : row + 1].repeat(1, 1, 1, 4)] * 3),
    ],
)
def test_only_what_is_read_counts(use, table):
    use(table, 1)
    assert not reports()
    use(table, 2)
    assert reports()


def test_an_unwritten_mask_is_reported():
    ones(2).masked_fill(empty(2, dtype=torch.bool), 0)
    assert reports()


@pytest.mark.parametrize(
    "write",
    [
        torch.Tensor.normal_,
        lambda x: x.copy_(torch.ones(2, 2)),
        lambda x: x.copy_(torch.ones(2, 2).pin_memory(), non_blocking=True),
        lambda x: x.copy_(torch.ones(2, dtype=torch.int8)),
        lambda x: torch.mm(ones(2, 2), ones(2, 2), out=x),
        lambda x: x.addmm_(ones(2, 2), ones(2, 2), beta=0),
        lambda x: x.scatter_reduce_(0, at([0, 1], [1, 0]), ones(2, 2), "sum", include_self=False),
        lambda x: x.untyped_storage().copy_(ones(4).untyped_storage()),
    ],
)
def test_a_write_reads_nothing(write):
    fresh = empty(2, 2)
    write(fresh)
    assert not is_unwritten(fresh)


def test_what_a_resize_adds_is_unwritten():
    grown = ones(2).resize_(1000)
    assert (is_unwritten(grown[:2]), is_unwritten(grown[2])) == (False, True)


def test_looking_is_silent(table):
    assert "1." in repr(table)
    assert table.cpu()[0, 0] == 1


def test_a_graph_is_checked_when_it_is_replayed():
    x, graph = empty(2), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x + torch.zeros_like(x)
    assert not reports()
    graph.replay()
    assert reports()
    x.fill_(1)
    graph.replay()
    assert not is_unwritten(y)


def test_pytorchs_own_empty_buffers_are_silent():
    layer = torch.cuda.make_graphed_callables(torch.nn.Linear(2, 2).cuda(), (ones(3, 2),))
    layer(ones(3, 2)).sum().backward()
    torch.optim.SGD(layer.parameters(), momentum=0.9, fused=True).step()
    assert not is_unwritten(layer.weight.cummax(0).values)
