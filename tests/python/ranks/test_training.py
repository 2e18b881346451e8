"""PyTorch's own ways of training on several ranks give the losses of one process on the CPU."""

import copy
import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from world import RANK, SIZE

pytestmark = pytest.mark.usefixtures("job")

WIDTH, HEAD, VOCABULARY = 32, 8, 50
BATCHES = torch.randint(VOCABULARY, (4, 8, 13), generator=torch.Generator().manual_seed(0))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.q, self.k, self.v, self.out, self.up, self.down = (nn.Linear(WIDTH, WIDTH) for _ in range(6))

    def forward(self, x):
        heads = [layer(self.norm(x)).unflatten(-1, (-1, HEAD)).transpose(1, 2) for layer in (self.q, self.k, self.v)]
        x = x + self.out(nn.functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(self.up(x).relu())


def new_model(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), Block(), Block(), nn.Linear(WIDTH, VOCABULARY))


def new_optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)


def train(model, batches, optimizer=None):
    optimizer, losses = optimizer or new_optimizer(model), []
    for tokens in batches:
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses)


def train_on_shares(model, batches=BATCHES, optimizer=None):
    losses = train(model, batches.chunk(SIZE, dim=1)[RANK].keel(), optimizer)
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    return losses.tolist()


def sharded(model):
    for part in (model[1], model[2], model):
        fully_shard(part)
    return model


@pytest.fixture(scope="module")
def expected():
    return pytest.approx(train(new_model(), BATCHES).tolist(), rel=1e-5)


@pytest.mark.across_machines
@pytest.mark.parametrize("options", [{}, {"gradient_as_bucket_view": True, "find_unused_parameters": True}])
def test_ddp(expected, options):
    model = nn.parallel.DistributedDataParallel(new_model(seed=RANK).keel(), bucket_cap_mb=0.01, **options)
    assert train_on_shares(model) == expected


@pytest.mark.across_machines
def test_ddp_times_its_phases_on_the_device():
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4).keel())
    x = torch.ones(4, device="keel")
    model.module.register_forward_hook(lambda *_: torch.keel.sleep(0.02))
    for _ in range(2):
        model(x).sum().backward()
    assert model._get_ddp_logging_data()["forward_compute_time"] >= 20_000_000
    for _ in range(2):  # With no backward pass, a phase ends before it starts.
        model(x)
    assert model._get_ddp_logging_data()["forward_compute_time"] >= 0


def test_fsdp(expected):
    assert train_on_shares(sharded(new_model())) == expected


def test_tensor_parallelism(expected):
    model, mesh = new_model().keel(), init_device_mesh("keel", (SIZE,))
    plan = dict.fromkeys(("q", "k", "v", "up"), ColwiseParallel()) | dict.fromkeys(("out", "down"), RowwiseParallel())
    for block in model[1:3]:
        parallelize_module(block, mesh, copy.copy(plan))
    assert train(model, BATCHES.keel()).tolist() == expected


def test_training_resumes_from_a_distributed_checkpoint(expected):
    folder = Path(os.environ["STORE"].removeprefix("file://")).with_name("checkpoint")
    model = sharded(new_model())
    optimizer = new_optimizer(model)
    losses = train_on_shares(model, BATCHES[:2], optimizer)
    checkpoint.save(dict(zip("mo", get_state_dict(model, optimizer), strict=True)), checkpoint_id=folder)

    model = sharded(new_model(seed=1))
    optimizer = new_optimizer(model)
    state = dict(zip("mo", get_state_dict(model, optimizer), strict=True))
    checkpoint.load(state, checkpoint_id=folder)
    set_state_dict(model, optimizer, model_state_dict=state["m"], optim_state_dict=state["o"])
    assert losses + train_on_shares(model, BATCHES[2:], optimizer) == expected
