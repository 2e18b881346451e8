import pytest
from support import blocked
from torch.nn import functional as F

import torch

DRAWS = {
    "rand": lambda: torch.rand(64, device="keel"),
    "randn": lambda: torch.randn(5, device="keel"),
    "randint": lambda: torch.randint(1000, (64,), device="keel"),
    "randperm": lambda: torch.randperm(64, device="keel"),
    "dropout": lambda: F.dropout(torch.ones(64, device="keel")),
    "multinomial": lambda: torch.ones(1000, device="keel").multinomial(8),
    "poisson": lambda: torch.poisson(torch.full((64,), 5.0, device="keel")),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_seed_repeats_its_numbers_whatever_the_timing_and_launches_differ(draw):
    cpu_state = torch.get_rng_state()
    torch.keel.manual_seed(7)
    first, second = draw().cpu(), draw().cpu()
    torch.keel.manual_seed(7)
    with blocked():
        late = draw()
        with torch.keel.Stream():
            early = draw().cpu()
    assert torch.equal(late.cpu(), first)
    assert torch.equal(early, second)
    assert not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), cpu_state)


def test_all_64_bits_of_a_seed_count():
    def draw(seed):
        return torch.rand(4, device="keel", generator=torch.Generator("keel").manual_seed(seed)).tolist()

    assert draw(1) == draw(1) != draw(1 + (1 << 32))


def test_the_state_is_seed_then_offset_and_reading_it_does_not_wait():
    torch.manual_seed(5)
    with blocked():
        torch.rand(3, device="keel")
        state = torch.keel.get_rng_state()
        drawn = torch.rand(3, device="keel")
        torch.keel.set_rng_state(state)
        again = torch.rand(3, device="keel")
    assert state.view(torch.int64).tolist() == [5, 4]
    assert torch.equal(drawn, again)
    assert torch.keel.get_rng_state(1).view(torch.int64).tolist() == [5, 0]


def test_a_state_of_the_wrong_size_is_refused():
    with pytest.raises(RuntimeError, match="wrong size"):
        torch.keel.set_rng_state(torch.get_rng_state())
