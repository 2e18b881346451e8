"""Under CUDA "keel" is no device's name, but a checkpoint that has it still loads."""

import torch
from support import run_python


def test_a_checkpoint_of_the_device_keel_loads_onto_cuda(tmp_path):
    state = {
        "x": torch.ones(2, device="keel"),
        "devices": [torch.device("keel", 0), torch.device("cpu")],
        "tag": "keel",
    }
    torch.save(state, tmp_path / "state.pt")
    code = """
        for weights_only in (True, False):
            state = torch.load("state.pt", weights_only=weights_only)
            assert state.pop("x").is_cuda
            assert state == {"devices": [torch.device("cuda", 0), torch.device("cpu")], "tag": "keel"}
        torch.device("keel")
    """
    assert "line 7," in run_python(code, cwd=tmp_path, status=1, KEEL_GPU="a100").stderr.split("RuntimeError")[0]
