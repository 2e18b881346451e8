"""A patch takes or fails loudly, whenever its library is imported, and `keel info --patches` lists it."""

import importlib
import re
import sys
import types
import uuid

import pytest
import torch
from support import KEEL, keel_run, run, run_python, write

from keel._patching import patch

CHANGES = [
    lambda owner, name: patch.replace(owner, **{name: 2}),
    lambda owner, name: patch.wrap(owner, name, lambda original: 2),
    patch.remove,
]


@pytest.fixture(params=["plain_", "test_"])
def library(request, tmp_path, monkeypatch):
    """Gives the file of a module that has not been imported. pytest has a loader of its own for the second name."""
    name = request.param + uuid.uuid4().hex
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / f"{name}.py"
    sys.modules.pop(name, None)


def states_of(target):
    return [record.state for record in patch.records() if record.target == target]


@pytest.mark.parametrize("change", CHANGES)
def test_a_missing_target_is_named_with_the_release(change):
    with pytest.raises(
        patch.MissingTarget, match=re.escape(f"torch.nn.gone, which torch {torch.__version__} does not")
    ):
        change(torch.nn, "gone")
    assert not hasattr(torch.nn, "gone")


@pytest.mark.parametrize("change", CHANGES)
def test_a_metaclasss_attribute_is_not_the_classs(change):
    with pytest.raises(patch.MissingTarget):
        change(type("Plain", (), {}), "__call__")


def test_each_change_is_recorded():
    module = types.ModuleType("recorded")
    patch.add(module, value=1)
    patch.wrap(module, "value", lambda original: original + 1)
    assert module.value == 2
    patch.remove(module, "value")
    assert states_of("recorded.value") == ["added", "wrapped", "removed"]


def test_a_deferred_patch_waits_for_the_import(library):
    write(library, "value = 1")
    patch.on_import(library.stem, lambda module: patch.replace(module, value=2))
    assert states_of(library.stem) == ["waiting"]
    assert importlib.import_module(library.stem).value == 2
    assert (states_of(library.stem), states_of(f"{library.stem}.value")) == ([], ["replaced"])


def test_a_half_imported_module_is_patched_when_it_is_whole(library):
    write(
        library,
        """
        from keel._patching import patch
        patch.on_import(__name__, lambda module: patch.replace(module, value=2))
        value = 1
        """,
    )
    assert importlib.import_module(library.stem).value == 2


def test_a_deferred_patch_fails_every_import(library):
    write(library, "other = 1")
    patch.on_import(library.stem, lambda module: patch.replace(module, value=2))
    for _ in range(2):
        with pytest.raises(patch.MissingTarget):
            importlib.import_module(library.stem)


def test_a_library_that_is_the_first_to_import_pytorch_is_patched(tmp_path):
    pytest.importorskip("safetensors")
    code = """
        from safetensors.torch import load_file, save_file
        import torch
        save_file({"x": torch.ones(2)}, "x.safetensors")
        assert load_file("x.safetensors", device="keel")["x"].is_keel
    """
    keel_run(write(tmp_path / "loads.py", code), cwd=tmp_path)


def test_a_programs_own_module_named_kernels_is_left_alone(tmp_path):
    write(tmp_path / "kernels.py", "import torch\ndef kernelize(): return 1")
    keel_run("--cuda", write(tmp_path / "main.py", "import kernels; assert kernels.kernelize() == 1"))


def test_keel_info_lists_patches_and_redirections():
    listed = run([KEEL, "info", "--patches"], KEEL_GPU="t4").stdout
    assert re.search(r"^torch\.cuda\.utilization +replaced +torch_keel\.", listed, re.M)
    assert re.search(r"^triton +waiting ", listed, re.M)
    assert re.search(r"^\S+ +took ", listed, re.M)
    assert not re.search(r"  (missed|did not take)  ", listed)


def test_the_built_in_suppression_covers_only_a_pipelines_warm_up():
    code = """
        from keel._suppressions import PIPELINE_WARM_UP_RULE
        from torch_keel._patches.distributed import _marking_the_warm_up
        torch_keel._C.suppress(PIPELINE_WARM_UP_RULE.encode())
        launch = _marking_the_warm_up(torch.neg)
        def _initialize_stage(x): launch(x)
        def step(x): launch(x)
        for caller, reported in ((_initialize_stage, 0), (step, 1)):
            x = torch.ones(8, device="keel")
            with torch.keel.Stream():
                caller(x)
            assert (torch_keel._C.suppressed_reports(), len(torch.keel.sanitizer.reports())) == (1, reported)
            torch.keel.synchronize()
    """
    assert "1 report suppressed" in run_python(code, status=66, KEEL_SANITIZE="1").stderr
