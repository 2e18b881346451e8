"""Trains a ResNet as such scripts do: from a loader with workers, under autocast, with a gradient scaler."""

import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

sys.path.append(str(Path(__file__).resolve().parents[2]))
from resnet import ResNet18

data = TensorDataset(torch.randn(16, 3, 112, 112), torch.randint(10, (16,)))
model = ResNet18().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
scaler = torch.amp.GradScaler(init_scale=1.0)
loader = DataLoader(data, batch_size=8, shuffle=True, num_workers=1, pin_memory=True, multiprocessing_context="fork")
for images, labels in loader:
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images.cuda(non_blocking=True)), labels.cuda(non_blocking=True))
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert torch.isfinite(loss)
