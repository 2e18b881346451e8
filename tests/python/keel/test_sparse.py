"""Sparse COO and CSR tensors."""

import copy

import pytest
import torch
from support import assert_same
from torch import nn


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_products_and_their_gradients(layout):
    def run(dense, other):
        other = other.clone().requires_grad_()
        product = torch.sparse.mm(dense.to_sparse(layout=layout), other)
        return product, *torch.autograd.grad(product.square().sum(), other)

    dense, other = torch.randn(5, 4).relu(), torch.randn(4, 3)
    assert_same(run(dense.to("keel:1"), other.to("keel:1")), run(dense, other))


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_they_move_between_devices_and_change_in_place(layout):
    dense, other = torch.randn(2, 5, 4).relu()
    moved = dense.to_sparse(layout=layout).keel().to("keel:1")
    moved.add_(other.to("keel:1").to_sparse(layout=layout)).mul_(2)
    assert (moved.layout, moved.device) == (layout, torch.device("keel:1"))
    assert moved.cpu().to_dense().equal((dense + other) * 2)


@pytest.mark.parametrize("optimizer", [torch.optim.SparseAdam, torch.optim.Adagrad, torch.optim.SGD])
@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_sparse_embeddings_train(kind, optimizer):
    def train(table, indices):
        stepper = optimizer(table.parameters(), lr=0.1)
        for _ in range(3):
            stepper.zero_grad()
            (table(indices).square().sum() + table(indices[:1]).sum()).backward()
            assert table.weight.grad.is_sparse
            stepper.step()
        return table.weight

    table, indices = kind(10, 4, sparse=True), torch.tensor([[1, 2, 2], [7, 1, 3]])
    assert_same(train(copy.deepcopy(table).keel(), indices.keel()), train(table, indices), rtol=1e-5, atol=1e-6)
