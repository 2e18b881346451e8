"""Trains a small model on the CPU and on the chip, and counts the launches that the kernel library served."""

import copy

import torch
from torch import nn

import torch_keel  # noqa: F401

STEPS = 20
PRODUCTS_IN_A_STEP = 5  # Each layer has one forward and two backward, but the input needs no gradient.


def train(model: nn.Module, x: torch.Tensor) -> float:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = (model(x) - x.sin()).square().mean()
        loss.backward()
        optimizer.step()
    return float(loss.item())


torch.manual_seed(0)
model, x = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 8)), torch.randn(64, 8)
on_chip, on_cpu = train(copy.deepcopy(model).to("keel"), x.to("keel")), train(model, x)
torch.testing.assert_close(on_chip, on_cpu, rtol=1e-4, atol=0)
served = torch.get_device_module("keel").launch_stats()["library"]
print(f"The loss is {on_chip:.5f} on the chip, and {on_cpu:.5f} on the CPU.")
print(f"The library served {served} launches, and the model has {STEPS * PRODUCTS_IN_A_STEP} products.")
