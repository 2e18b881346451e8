"""What a dry run computes, what it skips, and what still applies."""

import re

import pytest


def test_small_known_values_are_real_and_the_rest_read_as_zero(dry_run):
    outcome = dry_run(
        """
        ids = torch.arange(1 << 21).cuda()
        assert (ids[-3:] * 2).tolist() == [4194298, 4194300, 4194302]
        large = torch.ones(4096, 4096, device="cuda")
        assert large.sum().item() == 0
        assert large[:2, :2].tolist() == [[0, 0], [0, 0]]
        large[0, :2] = torch.tensor([5.0, 6.0])
        assert large[0, :2].tolist() == [5, 6]
        assert large[ids[:4096] < 7].shape == (7, 4096)
        assert large[large > 0].shape == (4096 * 4096,)
        assert large.isfinite().all()
        """
    )
    assert outcome.stderr.startswith("keel: dry run: large tensors are not computed, so values are not real.")
    assert outcome.stderr.endswith("values were not real.\n")
    assert "read as zero  " in outcome.stderr
    assert "program.py:5  assert large.sum()" in outcome.stderr
    assert "aten::index took its bound" in outcome.stderr
    assert "program.py:8 " not in outcome.stderr.partition("Unknown values")[2].partition("PyTorch's peaks")[0]


def test_large_tensors_take_no_memory_on_either_side(dry_run):
    dry_run(
        """
        import copy, resource, torch._dynamo  # The Meta kernels would import it later.
        torch.ones(1).cuda()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        model = torch.nn.Linear(1 << 16, 1 << 16)
        torch.nn.init.trunc_normal_(model.weight)
        model = copy.deepcopy(model).half().cuda()
        model(torch.randn(1 << 14, 1 << 16).pin_memory().half().cuda()).sum().backward()
        assert model.weight.grad.cpu().float().shape == (1 << 16, 1 << 16)
        assert torch.arange(1e9, device="cuda").numel() == 10**9
        assert torch.eye(30_000, device="cuda").shape == (30_000, 30_000)
        layer = torch.nn.TransformerEncoderLayer(2048, 16, batch_first=True)
        encoder = torch.nn.TransformerEncoder(layer, 2).cuda().eval()
        with torch.no_grad():
            encoder(torch.randn(16, 2048, 2048).cuda(), src_key_padding_mask=torch.zeros(16, 2048).bool().cuda())
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 400_000
        """
    )


def test_large_calls_that_have_no_meta_kernel(dry_run):
    dry_run(
        """
        x = torch.ones(1 << 15, 1 << 15, device="cuda", requires_grad=True)
        torch.fake_quantize_per_tensor_affine(x, 0.1, 0, 0, 255).sum().backward()
        torch.nn.functional.multi_margin_loss(x, torch.zeros(1 << 15, dtype=torch.long).cuda()).backward()
        assert torch._sample_dirichlet(x.detach()).shape == x.grad.shape == x.shape
        """
    )


def test_wrong_calls_and_a_gpus_rules_still_raise(dry_run):
    dry_run(
        """
        import pytest
        x = torch.ones(8192, 4096, device="cuda")
        for call, message in {
            lambda: x @ x: "cannot be multiplied",
            lambda: x.cpu() @ x.cpu(): "cannot be multiplied",
            lambda: x @ x.T.half(): "same dtype",
            lambda: x.long() @ x.long().T: "not implemented for 'Long'",
            lambda: x + x.cpu(): "same device",
        }.items():
            with pytest.raises(RuntimeError, match=message):
                call()
        """
    )


def test_the_sanitizer_still_finds_races(dry_run):
    code = """
    x = torch.ones(1 << 30, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x.mul_(2)
    """
    assert "program.py:4" in dry_run(code, "--sanitize", status=66).stderr


def test_least_squares_of_unknown_values_has_the_real_shapes(on_a100, dry_run):
    code = """
    x = torch.randn(3, 1000, 100, device="cuda") * {}
    for matrices, sides in ((x, x[..., :7]), (x, x[..., 0]), (x.mT, x[:1, :100, :7])):
        print([(*each.shape, each.dtype) for each in torch.linalg.lstsq(matrices, sides)])
    """
    assert dry_run(code.format(0)).stdout == on_a100(code.format(1)).stdout


def test_compiled_code_graphs_and_checkpointing(dry_run):
    dry_run(
        """
        from torch.utils.checkpoint import checkpoint
        model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.Dropout(), torch.nn.LayerNorm(1024)).cuda()
        x = torch.randn(1 << 20, 1024, device="cuda")
        torch.compile(model)(x).sum().backward()
        checkpoint(model, x, use_reentrant=False).sum().backward()
        graph, count = torch.cuda.CUDAGraph(), torch.zeros((), device="cuda")
        with torch.cuda.graph(graph), torch.no_grad():
            y = model(x)
            count += 1
        graph.replay()
        graph.replay()
        assert (count.item(), y.sum().item()) == (2, 0)
        """
    )


def test_a_pretrained_model_loads_and_generates_to_its_full_length(on_a100, dry_run):
    pytest.importorskip("transformers")
    on_a100(
        """
        from transformers import LlamaConfig, LlamaForCausalLM
        sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 1, "vocab_size": 1024}
        LlamaForCausalLM(LlamaConfig(num_attention_heads=4, **sizes)).save_pretrained("model")
        """
    )
    outcome = dry_run(
        """
        from transformers import AutoModelForCausalLM
        model = AutoModelForCausalLM.from_pretrained("model").cuda()
        for options in ({}, {"do_sample": True}, {"num_beams": 2}):
            assert model.generate(torch.full((2, 5), 9).cuda(), max_new_tokens=6, **options).shape == (2, 11)
        model.save_pretrained("model")
        """
    )
    assert re.search("it changed .*model/model.safetensors", outcome.stderr)


def test_real_cpu_data_is_computed_within_a_budget(dry_run):
    outcome = dry_run(
        """
        import numpy, pytest, resource
        torch.ones(1).cuda()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        images = torch.from_numpy(numpy.full((64, 3, 224, 224), 51, numpy.uint8))
        assert (images.float() / 255).mean((1, 2, 3)).tolist() == pytest.approx([0.2] * 64, 1e-3)
        assert torch.randn(2048, 2048).std().item() == pytest.approx(1, 0.01)
        assert torch.stft(torch.ones(480_000), 400, window=torch.ones(400), return_complex=True)[0, 9].real == 400
        for _ in range(8):
            assert torch.ones(1 << 26).max() == 1  # What is freed no longer counts.
        kept = [torch.ones(1 << 26) for _ in range(40)]
        assert [each[0].item() for each in kept] == [1] * 4 + [0] * 36
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 1_300_000
        """
    )
    assert re.findall(r"read as zero  .*program.py:(\d+)", outcome.stderr) == ["12"]


def test_weights_are_not_initialised_however_that_is_written(dry_run):
    dry_run(
        """
        import resource, torch._dynamo
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.drawn = torch.nn.Parameter(torch.randn(4096, 8192) * 0.02)
                self.layer = torch.nn.Linear(4096, 8192)
                self.table = torch.nn.Embedding(4096, 8192)
                self.lengths = torch.ones(64, 8192).sum(1)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        model = Model()
        for parameter in model.parameters():
            parameter.data.normal_()
        model.bfloat16().cuda()
        assert model.lengths[0] == 8192
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000
        """
    )


def test_every_way_to_read_an_unknown_value_is_listed(answered):
    reads = [
        "unknown.tolist()",
        "unknown.numpy()",
        "numpy.asarray(unknown)",
        "numpy.from_dlpack(unknown)",
        "torch.utils.dlpack.to_dlpack(unknown)",
        "torch.from_numpy(numpy.ones(4, 'f')).add_(unknown)",
        "shared.copy_(unknown)",
        "unknown.pin_memory().tolist()",
        "unknown.clone().share_memory_()",
        "torch.save(unknown, 'saved.pt')",
        "str(unknown)",
        "list(torch.utils.data.DataLoader([0], num_workers=1, collate_fn=lambda _: unknown.tolist()))",
    ]
    start = """
import numpy
unknown = torch.nn.Linear(1024, 1024).weight.detach()[0, :4]
shared = torch.ones(4); view = shared.numpy(); shared.tolist(); torch.ones(1).cuda().tolist()
"""
    assert {doubt["at"]["source"] for doubt in answered(start + "\n".join(reads))[1]["doubts"]} == set(reads)


def test_an_operand_that_is_larger_than_this_machine_is_not_computed(dry_run):
    code = """
    x = torch.empty(1 << 15, 64, 256, 256, device="cuda", dtype=torch.half)
    assert torch.nn.BatchNorm2d(64).cuda().eval()(x).shape == x.shape
    assert "aten::native_batch_norm" not in torch.keel.launch_stats()["waited_ops"]
    """
    dry_run(code, "--memory", "1TiB")
