"""``--npu``: what needs a process of its own."""

import json
from pathlib import Path

import pytest
from support import keel_run, run_python, write

from fidelity.case import Case
from fidelity.outcome import fault_in
from fidelity.runner import Runner, Target

CASES = [Case.read(path) for path in sorted(Path(__file__).with_name("cases").glob("*.py"))]
PROGRAMS = Path(__file__).with_name("programs")
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")


@pytest.fixture
def on_npu(tmp_path):
    return lambda code, *flags, **options: keel_run("--npu", *flags, write(tmp_path / "program.py", code), **options)


def test_the_package_exists_only_under_the_option(on_npu, tmp_path):
    run_python('import importlib.util; assert importlib.util.find_spec("torch_npu") is None')
    (tmp_path / "torch_npu").mkdir()
    write(tmp_path / "torch_npu/__init__.py", "raise ImportError('libascendcl.so')")
    code = """
    import importlib.util, subprocess, sys
    assert importlib.util.find_spec("torch_npu") and "torch" not in sys.modules
    subprocess.run([sys.executable, "-c", "import torch_npu; torch_npu.npu.FloatTensor(1)"], check=True)
    """
    assert f"not the one at {tmp_path}" in on_npu(code, PYTHONPATH=str(tmp_path), KEEL_GPU="t4").stderr
    assert "either an NPU or CUDA" in on_npu("", "--gpu", "t4", status=1).stderr


def test_a_fraction_set_after_set_device_is_counted_as_a_rejection(on_npu):
    on_npu("""
    import pytest, torch, torch_npu
    torch.npu.set_device(0)
    torch.npu.memory._set_allocator_settings("throw_on_npumalloc_oom:True,per_process_memory_fraction:0.01")
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 30, device="npu")
    assert torch.npu.memory_stats()["num_oom_rejections"] == 1
    """)


def test_variables_are_read_at_first_use(on_npu):
    code = """
    import os, torch, torch_npu
    assert torch.npu.device_count() == 4 and not torch.ones(1).is_pinned()
    os.environ.update(ASCEND_RT_VISIBLE_DEVICES="1,3", ASCEND_LAUNCH_BLOCKING="1", PYTORCH_NO_NPU_MEMORY_CACHING="1")
    os.environ.update(PYTORCH_NPU_ALLOC_CONF="pin_memory_expandable_segments:True", PYTORCH_CUDA_ALLOC_CONF="bad")
    pinned = torch.ones(1 << 20).pin_memory()
    assert torch.npu.host_memory_stats()["active_bytes.current"] == (4 << 20) + 512
    assert torch.npu.device_count() == 2
    torch.ones(1 << 24, device="npu")
    torch.ones(1, device="npu")
    assert torch.npu.memory_reserved() == 2 << 20 and torch.npu.launch_stats()["queued"] == 0
    import pytest
    with pytest.raises(RuntimeError, match="pin_memory_expandable_segments"), torch.npu.graph(torch.npu.NPUGraph()):
        pass
    """
    on_npu(code, "--devices", "4")


def test_a_missing_record_stream_is_reported_in_its_own_names(on_npu):
    code = """
    import torch, torch_npu
    side = torch_npu.npu.Stream()
    x = torch.ones(1024).npu()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        y = torch_npu.npu_swiglu(x)
    del x
    z = torch.zeros(1024, device="npu")
    """
    report = on_npu(code, "--sanitize", status=66).stderr
    assert "program.py:6  y = torch_npu.npu_swiglu(x)" in report
    assert "call tensor.record_stream(s), where s is stream 1 of npu:0." in report
    assert "cuda" not in report


def test_a_dry_run_has_the_chips_capacity(on_npu, tmp_path):
    code = """
    import torch
    torch.empty(40 << 30, dtype=torch.uint8, device="npu")
    pin = torch.empty(1 << 21, dtype=torch.uint8, device="npu")
    torch.ones(41 << 30, dtype=torch.uint8, device="npu")
    """
    summary = on_npu(code, "--dry-run", "--report", tmp_path / "report.json", status=1).stderr
    assert "it does not fit on Ascend910B3 (60.96 GiB)" in summary
    failure = json.loads((tmp_path / "report.json").read_text())["memory"][0]["failure"]
    assert failure["helpful_setting"] == "PYTORCH_NPU_ALLOC_CONF=expandable_segments:True"


def test_two_ranks_up_to_their_deadlock():
    report = keel_run("--npu", *TORCHRUN, PROGRAMS / "ranks.py", status=1).stderr
    assert "deadlock" in report
    assert "dist.recv(x, 1 - rank)" in report


@pytest.mark.parametrize(("library", "launcher"), [("trainer", ()), ("accelerate", TORCHRUN)])
def test_a_library_finds_the_npu_and_trains_to_the_cpus_losses(library, launcher, tmp_path):
    pytest.importorskip("accelerate")
    keel_run("--npu", "--sanitize", *launcher, PROGRAMS / "training.py", library, cwd=tmp_path)


@pytest.fixture(scope="module")
def runner():
    with Runner(Target(("--sanitize",))) as shared:
        yield shared


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.path.stem)
def test_keel_does_what_an_npu_does(case, runner):
    if missing := case.missing_packages():
        pytest.skip(f"needs {missing[0]}")
    outcome = runner.run_case(case)
    assert not fault_in(outcome, case), outcome.stdout + outcome.stderr
    assert ("goes to the start of the peer's buffer" in outcome.stderr) == case.path.stem.startswith("symm_put_view")


def test_another_model_has_its_own_figures_and_types(tmp_path):
    code = """
    import pytest, torch, torch_npu
    chip = torch.npu.get_device_properties(0)
    assert (chip.name, chip.total_memory >> 20, chip.cube_core_num) == ("Ascend310P3", 44280, 8)
    assert not torch.npu.is_bf16_supported()
    x = torch.ones(2, 2, dtype=torch.bfloat16).npu()
    with pytest.raises(RuntimeError, match="DT_BFLOAT16"):
        x @ x
    """
    keel_run("--npu-model", " Ascend 310P", write(tmp_path / "program.py", code))
    refusal = keel_run("--npu-model", "950", "program.py", status=1).stderr
    assert "--npu-model: there is no NPU model '950': expected one of 910b3" in refusal


def test_npu_smi_shows_the_runs_devices_and_their_processes(on_npu):
    code = """
    import os, subprocess, torch
    assert os.path.isdir(os.environ["ASCEND_HOME_PATH"])
    held = torch.empty(100 << 20, dtype=torch.uint8, device="npu:1")
    print(os.getpid(), flush=True)
    subprocess.run(["npu-smi", "info"], check=True)
    """
    process, *rows = on_npu(code, "--devices", "2").stdout.splitlines()
    words = [row.replace("|", " ").split() for row in rows]
    assert [row[:3] for row in words if "910B3" in row] == [["0", "910B3", "OK"], ["1", "910B3", "OK"]]
    assert [(row[0], int(row[-1]) >= 100) for row in words if process in row] == [("1", True)]
    assert (
        "Ascend910" in keel_run("--npu-model", "910_93", "npu-smi", "info", "-t", "board", "-i", "0", "-c", "0").stdout
    )


def test_the_example_shows_the_runtime():
    example = Path(__file__).parents[3] / "examples/ascend_runtime.py"
    output = keel_run("--npu", "--sanitize", "--devices", "2", example).stdout
    assert [line.partition(":")[0] for line in output.splitlines()] == [
        "Caching pinned memory",
        "Expandable pinned memory",
        "Lazy reclaim",
        "Put and get",
        "DIOPI",
    ]
