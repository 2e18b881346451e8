"""The jobs that people rent GPUs for, on released libraries. `make test-jobs` installs those, and runs this.

Each job prints its time and its largest process's resident memory.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import KEEL, environment_with, run

from fidelity.case import find_cases, known_wrong
from fidelity.outcome import fault_in
from fidelity.runner import Runner, Target

PROGRAMS = Path(__file__).parent / "programs"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GIB = 1 << 30

MEGATRON = """
    --tensor-model-parallel-size 4 --pipeline-model-parallel-size 4 --use-distributed-optimizer --bf16
    --num-layers 32 --hidden-size 4096 --num-attention-heads 32 --seq-length 2048 --max-position-embeddings 2048
    --micro-batch-size 1 --global-batch-size 16 --train-iters 10 --lr 1e-4 --eval-iters 0 --eval-interval 1000
    --mock-data --tokenizer-type NullTokenizer --vocab-size 128256 --split 1,0,0 --num-workers 0
    --transformer-impl local --no-persist-layer-norm --no-gradient-accumulation-fusion --no-masked-softmax-fusion
    --no-rope-fusion
"""
TORCHTITAN = """
    -m torchtitan.train --module qwen3 --config qwen3_30b_a3b --dataloader.dataset c4_test
    --parallelism.expert_parallel_degree 8 --training.disable_cuda_graphs
"""


def checkout(name):
    path = Path(os.environ.get("UPSTREAM", ""), name)
    return path if path.is_dir() else pytest.skip(f"UPSTREAM has no checkout of {name}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("jobs")
    run([sys.executable, PROGRAMS / "inputs.py"], cwd=path)
    return path


@pytest.fixture
def job(folder, request):
    """Gives all that the run has printed."""

    def start(options, *words, **variables):
        variables |= {"VLLM_NO_USAGE_STATS": "1", "RAY_USAGE_STATS_ENABLED": "0"}
        command, started = [KEEL, "run", *options.split(), *words], time.monotonic()
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, cwd=folder, env=environment_with(**variables), **streams) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        print(f"\n{request.node.name}: {time.monotonic() - started:.0f} s, {usage.ru_maxrss / 2**20:.2f} GiB")
        assert status == 0, output
        return output

    return start


@pytest.fixture
def dry_job(job, folder):
    """Gives the report."""

    def start(options, *words, **variables):
        job(f"--dry-run --report report.json {options}", *words, **variables)
        return json.loads((folder / "report.json").read_text())

    return start


def test_qlora_of_an_8b_model_from_its_config(dry_job):
    report = dry_job("--gpu rtx4090 --steps 3", PROGRAMS / "qlora.py", "llama-8b", "2048", "10")
    assert 5 * GIB < report["memory"][0]["split"]["parameters"] < 6 * GIB
    assert {"flash_attn", "bitsandbytes' CUDA library"} <= set(report["stand_ins"])


def test_torchtitans_qwen3_with_expert_parallelism(dry_job):
    (answer,) = dry_job(f"--gpu h100 --steps 2 --ranks 64 {TORCHTITAN}")["memory"]
    assert "read a balanced choice" in {doubt["how"] for doubt in answer["doubts"]}


def test_megatrons_first_and_last_ranks(dry_job):
    program = checkout("Megatron-LM") / "pretrain_gpt.py"
    options = "--gpu h100 --steps 2 --ranks 64 --rank 0,63"
    first, last = dry_job(options, program, *MEGATRON.split(), CUDA_DEVICE_MAX_CONNECTIONS="1")["memory"]
    assert (first["rank"], last["rank"]) == (0, 63)
    assert min(first["split"]["gradients"], last["split"]["gradients"]) > 2 * GIB


def test_zero3_with_offloading(dry_job):
    (answer,) = dry_job("--gpu a100 --steps 2 --ranks 8", PROGRAMS / "zero3_offload.py")["memory"]
    assert answer["host"]["peak"] > 16 * GIB > answer["needed"]


def test_flux_with_group_offloading(dry_job):
    (answer,) = dry_job("--gpu rtx4090", PROGRAMS / "flux_offload.py")["memory"]
    assert answer["host"]["pinned"] > 30 * GIB


def test_timm_without_weights(dry_job):
    assert dry_job("", PROGRAMS / "timm_models.py")["stand_ins"][0] == "made-up weights for resnet, which has none"


def test_vllms_cache_for_an_8b_model(dry_job):
    (answer,) = dry_job("--gpu h100", PROGRAMS / "vllm_serves.py", "llama-8b")["memory"]
    assert 50 * GIB < answer["split"]["kv_cache"] < 58 * GIB


def test_qlora_learns(job):
    output = job("--gpu rtx4090 --sanitize", PROGRAMS / "qlora.py", SMALL, "64", "6")
    first, *_, last = map(float, re.search("losses: (.*)", output)[1].split())
    assert last < 0.8 * first


def test_nano_vllm_gives_transformers_tokens(job):
    job("--gpu a100 --memory 2GB --sanitize", PROGRAMS / "nano_vllm.py", PYTHONPATH=str(checkout("nano-vllm")))


def test_vllm_gives_transformers_tokens(job):
    job("--gpu a100 --memory 3GB", PROGRAMS / "vllm_serves.py")


def test_rays_actors_get_a_gpu_each(job):
    job("--gpu a100 --devices 2 --sanitize", PROGRAMS / "ray_actors.py")


@pytest.mark.parametrize("case", find_cases("peaks"), ids=lambda case: case.name)
def test_a_published_peak(case):
    with Runner(Target(("--gpu", "a100"))) as runner:
        outcome = runner.run_case(case)
    print(f"\n{case.name}: {outcome.stdout.split()[-1]}, published {case.detail.split()[0]}")
    assert outcome.status == 0
    assert bool(fault_in(outcome, case)) == (case.name in known_wrong())
