"""For KEEL_KERNELS=aten."""

import networks
import pytest
import torch
from support import waits

from torch_keel import _C


@pytest.mark.parametrize("train", [networks.train_gpt, networks.train_and_evaluate_cnn])
def test_it_serves_nearly_every_launch_from_the_first(train):
    _C.clear_plans()
    with waits() as waited:
        counts = train()
    assert counts["library"] >= 0.95 * (counts["queued"] + counts["waited"])
    assert set(waited) <= {"aten::copy_", "aten::arange"}


def test_random_numbers_repeat_for_a_seed_and_differ_between_launches():
    def draw():
        torch.manual_seed(1)
        return torch.stack([torch.randn(10_000, device="keel"), torch.randn(10_000, device="keel")]).cpu()

    first = draw()
    assert torch.equal(first, draw())
    assert torch.corrcoef(first)[0, 1].abs() < 0.05
    assert (first.std() - 1).abs() < 0.05


def test_a_failure_has_the_librarys_message():
    torch.nn.functional.embedding(torch.tensor([9], device="keel"), torch.ones(2, 2, device="keel"))
    with pytest.raises(RuntimeError, match=r"diopiEmbedding failed .* out of range"):
        torch.keel.synchronize()
