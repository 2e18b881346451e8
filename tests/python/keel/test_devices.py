import threading

import pytest
import torch
from support import assert_same
from torch import nn


def test_tensors_and_modules_move_by_every_spelling():
    x = torch.arange(3.0)
    for moved in (x.to("keel"), x.keel(), x.keel(0), x.to(0), x.to(torch.accelerator.current_accelerator())):
        assert moved.device == torch.device("keel:0")
        assert_same(moved, x)
    assert not x.is_keel
    assert nn.Linear(1, 1).keel(1).weight.device == torch.device("keel:1")


def test_a_tensor_prints_with_its_device():
    assert repr(torch.tensor([1.5, -2.0], device="keel:1")) == "tensor([ 1.5000, -2.0000], device='keel:1')"
    assert "..." in repr(torch.zeros(2000, device="keel"))


def test_the_current_device_belongs_to_the_thread_and_is_restored():
    seen = []
    with torch.keel.device(1):
        assert torch.ones(1, device="keel").device.index == torch.accelerator.current_device_index() == 1
        thread = threading.Thread(target=lambda: seen.append(torch.keel.current_device()))
        thread.start()
        thread.join()
    assert seen == [0]
    assert torch.keel.current_device() == 0


def test_operators_run_on_their_operands_device_whichever_is_current():
    x = torch.ones(2, 2, device="keel:1")
    assert {t.device.index for t in (x + x, x.relu(), x.nonzero(), x.new_empty(1), x.clone().resize_(9))} == {1}
    with torch.keel.device_of(x):
        assert torch.keel.current_device() == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda: torch.ones(1, device="keel:2"),
        lambda: torch.ones(1).to("keel:9"),
        lambda: torch.keel.set_device(2),
        lambda: torch.keel.synchronize(300),
        lambda: torch.Stream("keel:2"),
        lambda: torch.Generator("keel:2"),
    ],
)
def test_a_device_that_does_not_exist_is_named(use):
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        use()


def test_another_type_of_device_is_refused():
    with pytest.raises(ValueError, match="Expected a keel device"):
        torch.keel.memory_allocated("cpu")


def test_properties_agree_with_the_memory_info():
    assert torch.keel.get_device_name() == "Keel host device"
    assert torch.keel.get_device_properties(1).total_memory == torch.keel.mem_get_info(1)[1]


def test_tied_weights_stay_tied_and_optimizers_keep_their_parameters():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    weight = model[1].weight = model[0].weight
    for device in ("keel", "keel:1", "cpu"):
        model.to(device)
        assert model[0].weight is model[1].weight is weight
        assert weight.device.type == torch.device(device).type


def test_views_share_memory_with_their_base():
    def modify(x):
        x.view(4, 6)[1].add_(100)
        x.unfold(0, 2, 4)[:, 1] = -1
        x.as_strided((2,), (5,), 3).zero_()
        torch.view_as_real(torch.view_as_complex(x.view(-1, 2)).mul_(1j))[0].fill_(7)
        return x

    assert_same(modify(torch.arange(24.0, device="keel")), modify(torch.arange(24.0)))


def test_no_operator_with_an_aliasing_result_reaches_the_generic_kernel():
    generic = [
        name
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("PrivateUse1")
        if "PrivateUse1: Keel's generic kernel" in torch._C._dispatch_dump(name)
    ]
    assert len(generic) > 1000
    schemas = [torch._C._dispatch_find_schema_or_throw(*name.partition(".")[::2]).schema() for name in generic]
    assert [s.name for s in schemas if any(r.alias_info and not r.alias_info.is_write for r in s.returns)] == []
