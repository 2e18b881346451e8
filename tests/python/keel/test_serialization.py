import copy
import pickle

import pytest
import safetensors.torch
import torch
from support import assert_same, run_python


@pytest.fixture
def state():
    base = torch.arange(12.0, device="keel:1")
    torch.keel.sleep(0.01)
    return {"base": base.mul_(2), "view": base[2:8].view(2, 3).t(), "other": torch.ones(2, device="keel").bfloat16()}


def assert_restored(restored, state, device=None):
    for name, tensor in state.items():
        assert restored[name].device == torch.device(device or tensor.device)
        assert restored[name].stride() == tensor.stride()
        assert torch.equal(restored[name].cpu(), tensor.cpu())


def assert_shared(restored):
    restored["base"].zero_()
    assert not restored["view"].any()


def test_deepcopy_keeps_devices_and_sharing(state):
    restored = copy.deepcopy(state)
    assert_restored(restored, state)
    assert_shared(restored)
    assert state["base"].any()


def test_pickling_keeps_devices(state):
    assert_restored(pickle.loads(pickle.dumps(state)), state)


@pytest.mark.parametrize("map_location", [None, "cpu", "keel:0"])
@pytest.mark.parametrize(
    ("saving", "loading"),
    [({}, {}), ({}, {"weights_only": False}), ({}, {"mmap": True}), ({"_use_new_zipfile_serialization": False}, {})],
    ids=["default", "full pickle", "mmap", "old format"],
)
def test_a_checkpoint_keeps_devices_and_sharing(state, tmp_path, saving, loading, map_location):
    torch.save(state, tmp_path / "state.pt", **saving)
    restored = torch.load(tmp_path / "state.pt", map_location=map_location, **loading)
    assert_restored(restored, state, map_location)
    assert_shared(restored)


def test_a_checkpoint_loads_without_keel_and_names_a_missing_device(tmp_path):
    model = torch.nn.Linear(2, 2).keel(1)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    model(model.weight).sum().backward()
    optimizer.step()
    path = tmp_path / "checkpoint.pt"
    torch.save([model.state_dict(), optimizer.state_dict(), torch.keel.get_rng_state_all()], path)

    code = f"print(torch.load({str(path)!r}, map_location='cpu')[0]['bias'].tolist())"
    assert run_python(code, prelude="import torch\n").stdout.strip() == str(model.bias.tolist())
    assert "device_count() is 1" in run_python(f"torch.load({str(path)!r})", status=1).stderr


@pytest.mark.parametrize("device", ["keel", "keel:1", 1])
def test_safetensors(tmp_path, device):
    tensors = {"weight": torch.randn(3, 2), "count": torch.tensor(3)}
    safetensors.torch.save_file({name: t.keel() for name, t in tensors.items()}, tmp_path / "model.safetensors")
    loaded = safetensors.torch.load_file(tmp_path / "model.safetensors", device=device)
    assert loaded["weight"].device == torch.empty(0, device=device).device
    assert_same(loaded, tensors)


def test_a_generator_can_be_copied_and_pickled():
    generator = torch.Generator("keel").manual_seed(3)
    torch.rand(2, device="keel", generator=generator)
    copies = [generator.clone_state(), pickle.loads(pickle.dumps(generator)), generator]
    assert len({torch.rand(1, device="keel", generator=each).item() for each in copies}) == 1
