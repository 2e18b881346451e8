"""Two small models, trained on the device beside the CPU."""

import copy

import torch
from gpt import GPT
from torch import nn


def _train(model, loss_of, inputs):
    optimizer, losses = torch.optim.AdamW(model.parameters(), eps=1e-4), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = loss_of(model, *inputs)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def _compare(model, loss_of, *inputs):
    """Gives the device's model, and how the launch counts rose while it trained."""
    on_device, moved = copy.deepcopy(model).keel(), [tensor.keel() for tensor in inputs]
    torch.keel.synchronize()
    before = torch.keel.launch_stats()
    losses = _train(on_device, loss_of, moved)
    torch.keel.synchronize()
    counts = {key: count - before[key] for key, count in torch.keel.launch_stats().items() if key != "waited_ops"}
    torch.testing.assert_close(losses.cpu(), _train(model, loss_of, inputs), rtol=1e-5, atol=0)
    return on_device, counts


def train_gpt():
    torch.manual_seed(0)
    return _compare(GPT(256, 64, 32), GPT.loss, torch.randint(256, (4, 33)))[1]


def train_and_evaluate_cnn():
    torch.manual_seed(0)
    layers = [[nn.Conv2d(n, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)] for n in (3, 8)]
    model = nn.Sequential(*layers[0], *layers[1], nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 10))
    images, labels = torch.randn(8, 3, 16, 16), torch.randint(10, (8,))
    on_device, counts = _compare(model, lambda net, x, y: nn.functional.cross_entropy(net(x), y), images, labels)
    assert model[1].running_mean.abs().sum() > 0
    torch.testing.assert_close(on_device.eval()(images.keel()).cpu(), model.eval()(images))
    return counts
