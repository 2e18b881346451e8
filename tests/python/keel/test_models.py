"""Whole models, against the CPU. The pretrained ones are downloaded from Hugging Face."""

import copy

import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers
from gpt import GPT
from resnet import ResNet18
from support import ROOT, blocked, keel_run, waits
from torch.nn import functional as F
from workloads import WORKLOADS, training

from torch_keel import _C

DEVICE = torch.accelerator.current_accelerator()  # run_all.py runs one of these tests under CUDA too.
TEXT = (
    "A keel is the long beam at the bottom of a ship. Everything else is built on it, and although nobody on deck "
    "ever sees it, it is what keeps the ship upright and on course when the wind comes from the side."
)


def train(model, loss_of, optimizer, steps):
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of(model)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def assert_trains_like_the_cpu(model, inputs, loss_of, make_optimizer, steps):
    on_device = copy.deepcopy(model).to(DEVICE)
    expected = train(model, lambda m: loss_of(m, *inputs), make_optimizer(model.parameters()), steps)

    moved = [tensor.to(DEVICE) for tensor in inputs]
    run = (on_device, lambda m: loss_of(m, *moved), make_optimizer(on_device.parameters()))
    _C.clear_plans()
    with waits() as waited:
        losses = train(*run, steps)
    torch.testing.assert_close(losses.cpu(), expected, rtol=1e-5, atol=0)
    assert expected[-1] < expected[0]
    return on_device, waited


def test_a_small_gpt_trains_like_the_cpu_and_never_waits():
    tokens = torch.randint(256, (4, 33))
    _, waited = assert_trains_like_the_cpu(GPT(256, 64, 32), [tokens], GPT.loss, torch.optim.AdamW, steps=5)
    assert not waited


def llama(device, width=256):
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=512, num_hidden_layers=2, **sizes)).to(
        device
    )
    tokens = torch.randint(512, (8, 160)).to(device)
    mask = torch.ones(160, 160, dtype=torch.bool).tril().expand(8, 1, -1, -1).to(device)
    return training(lambda: model(tokens, mask, labels=tokens).loss, torch.optim.AdamW(model.parameters()))


@pytest.mark.parametrize(
    "build", [WORKLOADS["small-gpt"].build, WORKLOADS["cnn"].build, llama], ids=["gpt", "cnn", "llama"]
)
def test_even_the_first_training_step_can_be_queued_behind_a_blocked_stream(build):
    step = build("keel")
    _C.clear_plans()
    with blocked(), waits() as waited:
        step()
    assert not waited


def test_distilgpt2_fine_tunes_and_generates_like_the_cpu():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0).train()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    on_device, waited = assert_trains_like_the_cpu(
        model, [tokens], lambda m, x: m(x, labels=x).loss, lambda p: torch.optim.AdamW(p, lr=2e-5), steps=10
    )
    assert on_device.lm_head.weight is on_device.transformer.wte.weight
    assert not waited

    def generate(model, prompt):
        return model.eval().generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=20).tolist()

    assert generate(on_device, tokens[:, :4].to(DEVICE)) == generate(model, tokens[:, :4])


def test_resnet18_trains_like_the_cpu():
    model = ResNet18()
    weights = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(weights))
    on_device, waited = assert_trains_like_the_cpu(
        model,
        [torch.randn(4, 3, 96, 96), torch.randint(1000, (4,))],
        lambda m, images, labels: F.cross_entropy(m(images), labels),
        lambda parameters: torch.optim.SGD(parameters, lr=1e-3, momentum=0.9),
        steps=5,
    )
    assert not waited
    torch.testing.assert_close(on_device.state_dict(), model.state_dict(), check_device=False)


@pytest.mark.parametrize("options", [{"is_causal": True}, {"attn_mask": torch.rand(6, 6) > 0.3}])
def test_fused_attention_has_the_cpus_gradients(options):
    def gradients(qkv):
        qkv = qkv.detach().requires_grad_()
        moved = torch.utils._pytree.tree_map_only(torch.Tensor, lambda t: t.to(qkv.device), options)
        result = F.scaled_dot_product_attention(*qkv, **moved)
        assert "FlashAttention" in result.grad_fn.name()
        return torch.autograd.grad(result.square().sum(), qkv)[0].cpu()

    for qkv in torch.randn(2, 3, 2, 2, 6, 8):
        assert torch.equal(gradients(qkv.keel()), gradients(qkv))


def test_the_demo_trains_and_reports_speed_and_memory():
    result = keel_run("--sanitize", ROOT / "examples" / "demo.py", "--steps", "20")
    assert "of the CPU's time" in result.stdout
    assert "MiB" in result.stdout
