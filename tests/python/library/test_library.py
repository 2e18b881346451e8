"""ATen's operators, when the bundled kernel library serves them."""

import copy

import networks
import pytest
import torch
from resnet import ResNet18
from support import assert_same, waits
from torch.nn import functional as F

from torch_keel import _C


@pytest.mark.parametrize("train", [networks.train_gpt, networks.train_and_evaluate_cnn])
def test_it_serves_nearly_every_launch_from_the_first(train):
    _C.clear_plans()
    with waits() as waited:
        counts = train()
    assert counts["library"] >= 0.95 * (counts["queued"] + counts["waited"])
    assert set(waited) <= {"aten::copy_", "aten::arange"}


def llama():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 64}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    ).keel()
    tokens = torch.randint(64, (2, 16)).keel()
    return torch.optim.AdamW(model.parameters()), lambda: model(tokens, labels=tokens).loss


def resnet():
    model, images, labels = ResNet18().keel(), torch.randn(2, 3, 32, 32).keel(), torch.tensor([1, 2]).keel()
    return torch.optim.SGD(model.parameters(), momentum=0.9), lambda: F.cross_entropy(model(images), labels)


@pytest.mark.parametrize("make", [llama, resnet])
def test_it_serves_every_launch_of_a_training_step(make):
    optimizer, loss = make()
    for _ in range(2):
        torch.keel.synchronize()
        before = torch.keel.launch_stats()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1)
        optimizer.step()
        optimizer.zero_grad()
    torch.keel.synchronize()
    after = torch.keel.launch_stats()
    assert after["library"] - before["library"] == after["queued"] - before["queued"] > 100
    assert after["waited"] == before["waited"]


def has_served(function):
    torch.keel.synchronize()
    return _C.describe_kernels()["has_served"][f"diopi{function}"]


@pytest.mark.parametrize(
    ("function", "kind", "options"),
    [
        ("Sgd", "SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adam", "Adam", {"amsgrad": True}),
        ("AdamW", "AdamW", {}),
        ("FusedAdamW", "AdamW", {"fused": True, "amsgrad": True}),
        ("Rmsprop", "RMSprop", {"centered": True, "momentum": 0.5}),
        ("Adadelta", "Adadelta", {}),
    ],
)
def test_an_optimizer_takes_the_cpus_steps(function, kind, options):
    def train(model, x):
        optimizer = getattr(torch.optim, kind)(model.parameters(), lr=0.01, weight_decay=0.1, **options)
        for _ in range(3):
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()
        return list(model.parameters())

    model, x = torch.nn.Linear(4, 3), torch.randn(5, 4)
    assert_same(train(copy.deepcopy(model).keel(), x.keel()), train(model, x), rtol=1e-4, atol=1e-5)
    assert has_served(function)


@pytest.mark.parametrize(
    ("function", "call", "shapes"),
    [
        ("Linear", F.linear, [(2, 3, 4), (5, 4), (5,)]),
        ("Matmul", torch.matmul, [(2, 1, 3, 4), (3, 4, 2)]),
        ("Matmul", lambda x: x @ x, [(2, 3, 3)]),
        ("CrossEntropyLoss", lambda x: F.cross_entropy(x, torch.tensor([1, -100, 0]).to(x.device)), [(3, 4)]),
        ("BCEWithLogits", lambda x: F.binary_cross_entropy_with_logits(x, torch.ones_like(x) / 3), [(3, 4)]),
    ],
)
def test_an_operator_that_goes_whole_keeps_all_its_derivatives(function, call, shapes):
    inputs = [torch.randn(shape, dtype=torch.double, device="keel", requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)
    assert has_served(function)
    assert has_served(f"{function}Backward")


def attend(x):
    x = x.expand(2, 4, 3, 4).mul(torch.arange(4).to(x.device)[:, None, None]).requires_grad_()
    out = F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)
    return out, torch.autograd.grad(out.square().sum(), x)


# Forms that OpInfo's samples leave out.
FORMS = {
    **{
        f"{name}InpScalar": lambda x, name=name: getattr(x.round(), f"{name.lower()}_")(0)
        for name in ("Eq", "Ne", "Ge", "Gt", "Le", "Lt")
    },
    "NeInp": lambda x: x.ne_(x.relu()),
    "MulInpScalar": lambda x: x.mul_(3),
    "AddcdivInp": lambda x: x.addcdiv_(x.sin(), x.exp(), value=2),
    "BaddbmmInp": lambda x: x[None].baddbmm_(x.sin()[None], x.t().mm(x)[None], beta=2, alpha=3),
    "BitwiseAndScalar": lambda x: x.mul(9).int() & 5,
    "BitwiseOrScalar": lambda x: x.mul(9).int() | 5,
    "BitwiseAndInpScalar": lambda x: x.mul(9).int().bitwise_and_(5),
    "BitwiseOrInpScalar": lambda x: x.mul(9).int().bitwise_or_(5),
    "ClampMaxScalar": lambda x: x.clamp_max(0.5),
    "ClampMaxInpScalar": lambda x: x.clamp_max_(0.5),
    "ClampMaxInp": lambda x: x.clamp_max_(x.sin()),
    "HardswishInp": lambda x: F.hardswish(x, inplace=True),
    "HardtanhInp": lambda x: F.hardtanh_(x, -0.5, 0.25),
    "Remainder": lambda x: torch.remainder(5, x),
    "Randperm": lambda x: torch.randperm(9, device=x.device).sort().values,
    "NormalScalarTensor": lambda x: torch.normal(3, x * 0),
    "FlashAttentionBackward": attend,
}


@pytest.mark.parametrize("function", FORMS)
def test_a_form_that_opinfo_lacks(function):
    x = torch.randn(3, 4)
    assert_same(FORMS[function](x.keel()), FORMS[function](x))
    assert has_served(function)


def test_dropout():
    x = torch.ones(20_000, device="keel", requires_grad=True)
    y = F.dropout(x, 0.75)
    y.sum().backward()
    assert (y.unique().tolist(), y.mean().item()) == ([0, 4], pytest.approx(1, abs=0.05))
    assert torch.equal(x.grad, y)
    assert has_served("Dropout")


def test_a_scaler_skips_a_step_that_overflows():
    weight = torch.ones(2, device="keel", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], 0.5), torch.GradScaler("keel", 8)
    for factor in (1, torch.inf):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (weight.tolist(), scaler.get_scale()) == ([0.5, 0.5], 4)
    assert has_served("AmpUpdateScaleInp")
    assert has_served("AmpForeachNonFiniteCheckAndUnscaleInp")


def test_at_least_250_functions_are_routed():
    assert len(_C.describe_kernels()["has_served"]) >= 250


def test_random_numbers_repeat_for_a_seed_and_differ_between_launches():
    def draw():
        torch.manual_seed(1)
        return torch.stack([torch.randn(10_000, device="keel"), torch.randn(10_000, device="keel")]).cpu()

    first = draw()
    assert torch.equal(first, draw())
    assert torch.corrcoef(first)[0, 1].abs() < 0.05
    assert (first.std() - 1).abs() < 0.05


def test_a_failure_has_the_librarys_message():
    torch.nn.functional.embedding(torch.tensor([9], device="keel"), torch.ones(2, 2, device="keel"))
    with pytest.raises(RuntimeError, match=r"diopiEmbedding failed .* out of range"):
        torch.keel.synchronize()


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float], ids=str)
@pytest.mark.parametrize("truth", [True, False])
def test_a_boolean_number_promotes_nothing(dtype, truth):
    def work(x):
        comparisons = x == truth, x != truth, x > truth, x.clone().le_(truth)
        fills = x.clone().fill_(truth), x.masked_fill(x == 0, truth), x.index_fill(0, x[:1].long(), truth)
        sums = x + truth, x.clone().add_(truth), torch.add(x, truth, out=x.double()), x * truth, x / truth
        return *comparisons, *fills, *sums, x.bool() & truth, x.bool() | truth

    x = torch.tensor([1, 0, 2]).to(dtype)
    assert_same(work(x.keel()), work(x))
