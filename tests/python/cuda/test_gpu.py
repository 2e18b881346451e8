"""``--gpu``: its models and its variables."""

import runpy

import pytest
import torch
from support import KEEL, keel_run, run, run_forked, run_python, write

from keel._gpus import all_gpus, find_gpu


def test_a_triton_kernel_reaches_a_peers_symmetric_memory(tmp_path):
    pytest.importorskip("triton")
    code = """
        import os, torch, triton, triton.language as tl
        import torch.distributed as dist, torch.distributed._symmetric_memory as symm_mem

        @triton.jit
        def fetch(target, address):
            tl.store(target, tl.load(tl.load(address).to(tl.pointer_type(tl.float32))))

        torch.cuda.set_device(rank := int(os.environ["RANK"]))
        dist.init_process_group("nccl")
        handle = symm_mem.rendezvous(own := symm_mem.empty(4, device="cuda").fill_(rank), "0")
        handle.barrier()
        fetch[(1,)](found := own.new_empty(1), torch.tensor(handle.buffer_ptrs[1 - rank], device="cuda"))
        handle.barrier()
        assert found.item() == 1 - rank
        """
    launcher = "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    keel_run("--gpu=h100", "--devices=2", *launcher, write(tmp_path / "it.py", code))


@pytest.mark.parametrize("typed", ["rtx4090", "RTX 4090", " NVIDIA GeForce RTX 4090\r", "nvidia geforce rtx 4090"])
def test_a_model_is_found_as_it_is_typed(typed):
    assert find_gpu(typed).total_memory == 25250627584


def test_each_model_has_its_own_names_and_is_listed():
    listing = run([KEEL, "gpus"]).stdout
    for gpu in all_gpus():
        assert find_gpu(gpu.short_name) == find_gpu(gpu.name) == gpu
        assert gpu.name in listing


def test_an_unknown_model_is_refused_with_the_known_ones():
    assert "no GPU model 'h1000': expected one of t4," in keel_run("--gpu", "h1000", __file__, status=1).stderr
    assert "KEEL_GPU: there is no GPU model" in keel_run(__file__, status=1, KEEL_GPU="h1000").stderr


def test_importing_keel_changes_nothing():
    run_python(
        "import sys, keel; assert issubclass(keel.Unsupported, NotImplementedError) and 'torch' not in sys.modules",
        prelude="",
    )


def test_an_old_model_with_less_memory(tmp_path):
    code = """
    import torch
    gpu = torch.cuda.get_device_properties()
    print(gpu.name, gpu.total_memory >> 20, torch.cuda.is_bf16_supported(False), torch.version.cuda)
    q = torch.ones(1, 1, 8, 8, device="cuda", dtype=torch.half, requires_grad=True)
    print(torch.nn.functional.scaled_dot_product_attention(q, q, q).grad_fn.name())
    """
    result = keel_run("--gpu", "V100", "--memory", "64MiB", write(tmp_path / "old.py", code))
    cuda = runpy.run_path(torch.version.__file__)["cuda"] or "12.6"  # Keel has replaced it in this process.
    assert result.stdout == f"Tesla V100-SXM2-16GB 64 False {cuda}\nScaledDotProductEfficientAttentionBackward0\n"
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("gpu", "installed", "expected"), [("v100", "13.0", "13.0"), ("h100", "12.8", "12.8"), ("v100", None, "12.6")]
)
def test_a_cuda_build_keeps_the_version_that_its_companions_compare_with_theirs(gpu, installed, expected):
    code = f"""
    torch.version.cuda = {installed!r}
    keel.activate(gpu={gpu!r})
    major, minor = divmod(torch._C._cuda_getCompiledVersion() // 10, 100)
    assert torch.version.cuda == f"{{major}}.{{minor}}" == {expected!r}
    assert torch.ones(2, device="cuda").sum() == 2
    """
    assert run_forked(code, prelude="import keel, torch\n").stderr == ""


def test_a_script_sets_cudas_variables_after_importing_torch():
    run_forked(
        """
        import os
        assert torch.cuda.device_count() == 4
        os.environ.update(CUDA_VISIBLE_DEVICES="3,1", CUDA_LAUNCH_BLOCKING="1")
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        x = torch.ones(4, device="cuda:1")
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        assert [torch.cuda.get_device_properties(i).pci_bus_id for i in range(torch.cuda.device_count())] == [4, 2]
        assert torch.cuda.memory_snapshot()[0]["is_expandable"]
        assert torch.keel.launch_stats()["queued"] == 0
        """,
        KEEL_GPU="t4",
        KEEL_DEVICES="4",
    )


def test_every_device_can_be_hidden():
    code = "print(torch.cuda.is_available(), flush=True); torch.ones(1).cuda()"
    result = run_forked(code, status=1, KEEL_GPU="t4", CUDA_VISIBLE_DEVICES="3")
    assert result.stdout == "False\n"
    assert "CUDA_VISIBLE_DEVICES=3 leaves no device" in result.stderr
    assert "No CUDA GPUs are available" in result.stderr
