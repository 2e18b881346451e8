"""PyTorch's databases of modules and optimizers: Keel against the CPU."""

import copy

import pytest
import torch
from harness import assert_agree, cases, drew_random_numbers
from samples import copy_to, tensors_in
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import _get_optim_inputs_including_global_cliquey_kwargs, optim_db

from torch_keel import _C

pytestmark = pytest.mark.filterwarnings("ignore")

# Recurrent layers and attention add up in another order than the CPU's fused kernels do.
TOLERANCES = {"rtol": 1e-4, "atol": 1e-4}


def forward_and_backward(module, forward_input, device):
    args, kwargs = copy_to(device, (forward_input.args, forward_input.kwargs))
    outputs = [output for output in tensors_in(module(*args, **kwargs)) if output.is_floating_point()]
    inputs = [tensor for tensor in tensors_in((args, kwargs, list(module.parameters()))) if tensor.requires_grad]
    loss = sum(output.cos().sum() for output in outputs)
    gradients = torch.autograd.grad(loss, inputs, allow_unused=True) if inputs and loss.requires_grad else ()
    return outputs, gradients, list(module.buffers())


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("info", list(cases("modules", module_db, lambda info: info.name)))
def test_modules(info, training, choose):
    samples = info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=True, training=training)
    for sample in choose([sample for sample in samples if sample.forward_input], 3):
        module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)
        module.float().train(training)
        if info.is_lazy:
            module(*sample.forward_input.args, **sample.forward_input.kwargs)
        on_device = copy.deepcopy(module).to("keel")
        _C.clear_plans()
        for _ in range(2):
            expected = forward_and_backward(module, sample.forward_input, "cpu")
            torch.keel.manual_seed(0)
            actual = forward_and_backward(on_device, sample.forward_input, "keel")
            assert_agree(actual, expected, values=not drew_random_numbers(), **TOLERANCES)


def optimize(info, options, device):
    torch.manual_seed(0)
    parameters = [torch.randn(shape).to(device).requires_grad_() for shape in ((4, 3), (3, 5))]
    optimizer = info.optim_cls(parameters, **copy.deepcopy(options))

    def closure():
        optimizer.zero_grad()
        loss = (parameters[0] @ parameters[1] - 1).square().mean()
        loss.backward()
        for parameter in parameters * info.only_supports_sparse_grads:
            parameter.grad = parameter.grad.to_sparse()
        return loss

    for _ in range(4):
        optimizer.step(closure)
    return parameters


@pytest.mark.parametrize("info", list(cases("optimizers", optim_db, lambda info: info.name)))
def test_optimizers(info, choose):
    # This includes the foreach and fused forms.
    inputs = _get_optim_inputs_including_global_cliquey_kwargs("cpu", torch.float32, info, skip=("differentiable",))
    for sample in choose(inputs, 6):
        assert_agree(optimize(info, sample.kwargs, "keel"), optimize(info, sample.kwargs, "cpu"))
