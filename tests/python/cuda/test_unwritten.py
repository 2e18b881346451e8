"""Arithmetic on memory that nothing wrote."""

import random

import pytest
import torch
import torch.nn.functional as F
from support import blocked, run_python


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
    "narrow_copy": lambda x: torch.narrow_copy(x, 0, 1, 2),
    "nearest-exact": lambda x: F.interpolate(x[None], scale_factor=2, mode="nearest-exact"),
    "reflection": lambda x: F.pad(x.t()[None], (2, 1), mode="reflect"),
    "expanded": lambda x: torch.cat([x[1:3, None].expand(2, 2, 3), x.view(2, 2, 3)]),
    "masked_select": lambda x: x.masked_select(torch.eye(4, 3, dtype=torch.bool, device=x.device)),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_move_is_silent_and_carries_each_elements_state(name, table):
    model = torch.ones(4, 3)
    model[2:] = torch.nan
    moved, expected = MOVES[name](table), MOVES[name](model.cuda()).isnan().flatten().tolist()
    assert not reports()
    assert [is_unwritten(element) for element in moved.flatten()] == expected


def random_indexed_move(chance, shape):
    """A function of a tensor and of a source that is large enough."""
    dim = chance.randrange(-3, 3)

    def distinct(size, count):
        return at(*chance.sample(range(size), count))

    rows, flat = distinct(shape[dim], 2), distinct(60, 5)
    along = rows.view([2 if each == dim % 3 else 1 for each in range(3)]).expand(2, 2, 2)
    mask = at(*(chance.random() < 0.5 for _ in range(shape[0] * shape[1]))).view(shape[:2])
    key = [distinct(size, 2) - size * chance.randrange(2) if chance.random() < 0.6 else slice(None) for size in shape]

    def assign(where):
        def move(x, source):
            x[where] = source.flatten()[: x[where].numel()].view(x[where].shape)
            return x

        return move

    return chance.choice(
        [
            lambda x, source: x[tuple(key)],
            lambda x, source: x[mask],
            lambda x, source: x.index_select(dim, rows),
            lambda x, source: x.gather(dim, along),
            lambda x, source: x.take(flat.view(5, 1)),
            lambda x, source: x.index_copy_(dim, rows, source.narrow(dim, 0, 2)),
            lambda x, source: x.index_fill_(dim, rows, 3),
            lambda x, source: x.scatter(dim, along, source),
            lambda x, source: x.put_(flat, source.flatten()[:5]),
            lambda x, source: x.index_put_([rows % 2 + 1], source[1, 1]),
            assign(tuple(key)),
            assign(mask),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_indexed_moves_agree_with_those_of_nan(seed):
    chance = random.Random(seed)

    def partly_written():
        order = chance.sample(range(3), 3)
        tensor = torch.empty_permuted((3, 4, 5), order, device="cuda")
        model = torch.full_like(tensor, torch.nan)
        for _ in range(20):
            place = tuple(chance.randrange(size) for size in tensor.shape)[: chance.randrange(2, 4)]
            tensor[place] = model[place] = 1
        return tensor, model

    for _ in range(25):
        move = random_indexed_move(chance, (3, 4, 5))
        (x, x_model), (source, source_model) = partly_written(), partly_written()
        moved, expected = move(x, source), move(x_model, source_model).isnan().flatten().tolist()
        assert not reports()
        assert [is_unwritten(element) for element in moved.flatten()] == expected


def test_an_indexed_write_is_followed_without_waiting():
    cache, slot = empty(8, 4), at(3)
    with blocked():
        cache.index_copy_(0, slot, ones(1, 4))
        cache[3].sum()
        unwritten = cache[2].clone()
        del cache
        ones(8, 4).sum()
        unwritten.sum()
    (report,) = reports()
    assert "unwritten.sum()" in str(report)


def test_a_tables_size_does_not_matter():
    table = empty(70_000_000, 1, dtype=torch.int8)
    table[at(5, 69_999_999)] = ones(2, 1).char()
    assert [is_unwritten(table[at(row)]) for row in (5, 6, 69_999_999)] == [False, True, False]


@pytest.mark.parametrize("read", [torch.Tensor.item, torch.Tensor.tolist, bool, float])
def test_the_host_may_not_use_an_unwritten_value(read):
    read(ones(1))
    assert not reports()
    read(empty(1))
    assert reports()


@pytest.mark.parametrize(
    "upload",
    [
        torch.Tensor.cuda,
        lambda x: x.to("cuda", non_blocking=True),
        lambda x: x.to("cuda", torch.half),
        lambda x: x.clone().pin_memory().cuda(),
    ],
)
@pytest.mark.parametrize("size", [4, 1_000_000])
def test_the_cpus_unwritten_memory_stays_so_on_the_device(upload, size):
    fresh = torch.empty(size)
    fresh.numpy()[: size // 2] = 0
    uploaded = upload(fresh)
    assert not is_unwritten(uploaded[: size // 2])
    uploaded.sum()
    (report,) = reports()
    assert "fresh = torch.empty(size)" in str(report)
    assert not is_unwritten(upload(fresh.zero_()))


def test_a_limit_that_is_met_is_named():
    code = "torch.empty(2, 2, device='cuda').trace()"
    note = "keel: note: the sanitizer may have missed reads of unwritten memory"
    assert note in run_python(code, KEEL_GPU="h100", KEEL_SANITIZE="1").stderr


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
