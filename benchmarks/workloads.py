"""What the speed benchmark times. Each workload is built on a device and returns one repetition."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from gpt import GPT
from torch import nn

Step = Callable[[], object]


@dataclass(frozen=True)
class Workload:
    build: Callable[[str], Step]
    repetitions: int  # For each timing, so that one lasts a few tenths of a second.


def tiny(operation: Callable[..., torch.Tensor], operands: int) -> Workload:
    def build(device: str) -> Step:
        tensors = [torch.randn(8, 8).to(device) for _ in range(operands)]

        def step() -> None:
            for _ in range(1000):
                operation(*tensors)

        return step

    return Workload(build, repetitions=100)


def training(loss: Callable[[], torch.Tensor], optimizer: torch.optim.Optimizer) -> Step:
    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def gpt(vocabulary: int, width: int, batch: int, context: int, repetitions: int) -> Workload:
    def build(device: str) -> Step:
        model = GPT(vocabulary, width, context).to(device)
        tokens = torch.randint(vocabulary, (batch, context + 1)).to(device)
        return training(lambda: model.loss(tokens), torch.optim.AdamW(model.parameters(), foreach=False))

    return Workload(build, repetitions)


def cnn(device: str) -> Step:
    layers: list[nn.Module] = []
    for inputs, outputs, stride in ((3, 32, 1), (32, 64, 2), (64, 128, 2)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)).to(device)
    images, labels = torch.randn(32, 3, 64, 64).to(device), torch.randint(10, (32,)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    return training(lambda: nn.functional.cross_entropy(model(images), labels), optimizer)


def load_distilgpt2(device: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model: Any = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    return model.to(device).eval()


def fine_tuning(device: str) -> Step:
    model = load_distilgpt2(device)
    tokens = torch.randint(model.config.vocab_size, (2, 64)).to(device)
    return training(lambda: model(tokens, labels=tokens).loss, torch.optim.AdamW(model.parameters()))


def generation(device: str) -> Step:
    model = load_distilgpt2(device)
    prompt = torch.randint(model.config.vocab_size, (1, 8)).to(device)

    def step() -> None:
        if device == "keel":
            from torch_keel import _C

            _C.clear_plans()  # Or only the first repetition would meet new shapes.
        model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=32, max_new_tokens=32)

    return step


WORKLOADS = {
    "add": tiny(torch.add, 2),
    "mm": tiny(torch.mm, 2),
    "relu": tiny(torch.relu, 1),
    "sum": tiny(torch.sum, 1),
    "small-gpt": gpt(vocabulary=256, width=64, batch=4, context=32, repetitions=25),
    "medium-gpt": gpt(vocabulary=16384, width=256, batch=8, context=128, repetitions=2),
    "cnn": Workload(cnn, repetitions=3),
    "distilgpt2": Workload(fine_tuning, repetitions=1),
    "generation": Workload(generation, repetitions=1),
}
