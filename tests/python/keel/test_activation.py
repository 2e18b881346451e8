import subprocess
import sys
from pathlib import Path

import pytest
from support import run_forked, run_python

VERSION = "import torch; V = torch.__version__\n"


def keel_command(*arguments, **environment):
    command = Path(sys.executable).with_name("keel")
    return subprocess.run([command, *arguments], env=environment, capture_output=True, text=True, check=False)


def test_installing_changes_nothing_until_the_import():
    run_python(
        """
        assert not hasattr(torch, "keel") and not torch.accelerator.is_available()
        import torch_keel
        assert torch.accelerator.current_accelerator().type == "keel"
        assert torch.keel.device_count() == 1 and not torch.keel.is_initialized()
        assert "torch._dynamo" not in sys.modules
        """,
        prelude="import sys, torch\n",
    )


def test_another_pytorch_is_refused_with_both_versions():
    result = run_forked("torch.__version__ = '2.9.1+cpu'; import torch_keel", prelude="import torch\n", status=1)
    assert "ImportError: Keel was built against PyTorch 2.1" in result.stderr
    assert "PyTorch 2.9.1+cpu is installed" in result.stderr


def test_the_cpu_and_cuda_builds_of_one_release_are_interchangeable():
    run_forked("torch.__version__ = type(V)(V.partition('+')[0] + '+other'); import torch_keel", prelude=VERSION)


def test_another_patch_release_is_refused():
    code = "torch.__version__ = V.rpartition('.')[0] + '.9'; import torch_keel"
    assert "Rebuild Keel" in run_forked(code, prelude=VERSION, status=1).stderr


def test_activating_after_a_backward_pass_is_a_clear_error():
    result = run_forked(
        "torch.ones(1, requires_grad=True).sum().backward(); import torch_keel", prelude="import torch\n", status=1
    )
    assert "after the process's first backward()" in result.stderr


def test_activating_beside_another_backend_is_a_clear_error():
    result = run_forked(
        "torch.utils.rename_privateuse1_backend('npu'); import torch_keel", prelude="import torch\n", status=1
    )
    assert "'npu' has taken it" in result.stderr


def test_a_bad_setting_fails_the_import_and_leaves_pytorch_unchanged():
    run_forked(
        """
        try:
            import torch_keel
        except ValueError as error:
            assert "KEEL_MEMORY='lots'" in str(error) and not torch.accelerator.is_available()
        else:
            raise AssertionError("the import succeeded")
        """,
        prelude="import torch\n",
        KEEL_MEMORY="lots",
    )


@pytest.mark.parametrize("imports", ["kernels, torch_keel", "torch_keel, kernels"])
def test_hugging_faces_kernels_library_accepts_the_device(imports):
    pytest.importorskip("kernels")
    run_forked(
        """
        model = torch.nn.Linear(1, 1)
        assert kernels.kernelize(model, device="keel", mode=kernels.Mode.TRAINING) is model
        with pytest.raises(ValueError, match="Unsupported device"):
            kernels.kernelize(model, device="other", mode=kernels.Mode.TRAINING)
        """,
        prelude=f"import pytest, torch, {imports}\n",
    )


def test_info_lists_the_devices():
    result = keel_command("info", KEEL_DEVICES="3", KEEL_MEMORY="1.5g")
    assert result.returncode == 0
    assert "host" in result.stdout
    assert "keel:2" in result.stdout
    assert "1.50 GiB" in result.stdout


def test_info_reports_a_bad_setting_without_a_traceback():
    result = keel_command("info", KEEL_DRIVER="tpu")
    assert result.returncode == 1
    assert result.stderr.startswith("keel info: KEEL_DRIVER='tpu' is not valid: expected ascend, cuda, host")
