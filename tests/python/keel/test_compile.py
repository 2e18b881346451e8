import copy

import pytest
import torch
from gpt import GPT
from support import assert_same, blocked, run_forked


@pytest.mark.parametrize("options", [{}, {"dynamic": True, "mode": "reduce-overhead"}])
def test_forward_and_backward_with_changing_shapes(options):
    torch.compiler.reset()
    model = GPT(32, 16, 16, blocks=1)
    on_device = copy.deepcopy(model).keel()
    compiled = torch.compile(on_device, fullgraph=True, **options)
    for length in (5, 7, 11):
        tokens = torch.randint(32, (2, length))
        results = compiled(tokens.keel()), model(tokens)
        for result in results:
            result.square().mean().backward()
        assert_same([results[0], on_device.positions.grad], [results[1], model.positions.grad], rtol=1e-4, atol=1e-6)


def test_compiled_code_stays_on_the_stream():
    x = torch.ones(8, device="keel")
    for function in (torch.compile(lambda: x * 2 + 1), torch.compile(lambda: torch.ones(8, device="keel") * 3)):
        function()
        with blocked():
            y = function()
        assert y.tolist() == [3] * 8


def test_inductor_may_be_named():
    assert torch.compile(lambda x: x * 2 + 1, backend="inductor")(torch.ones(2, device="keel")).tolist() == [3, 3]


def test_dynamo_is_not_imported_early_and_cpu_graphs_still_go_to_inductor():
    run_forked(
        """
        import sys
        assert "torch._dynamo" not in sys.modules
        assert torch.compile(lambda x: x + 1)(torch.ones(2, device="keel")).sum() == 4
        from unittest import mock
        with mock.patch("torch._inductor.compile_fx.compile_fx", side_effect=lambda graph, *_, **__: graph) as inductor:
            assert torch.compile(lambda x: x + 2)(torch.ones(2)).sum() == 6
        assert inductor.called
        """
    )
