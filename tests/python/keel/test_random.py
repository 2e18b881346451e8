import pytest
import torch
from support import blocked
from torch.nn import functional as F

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


def test_fork_rng_restores_the_devices():
    before = torch.keel.get_rng_state_all()
    with torch.random.fork_rng(devices=[0, 1], device_type="keel"):
        torch.rand(1, device="keel:0"), torch.rand(1, device="keel:1")
    assert all(map(torch.equal, torch.keel.get_rng_state_all(), before))


DISTRIBUTIONS = {
    "uniform": (lambda x: x.uniform_(-1, 3), torch.distributions.Uniform(-1.0, 3.0)),
    "normal": (lambda x: x.normal_(2, 3), torch.distributions.Normal(2.0, 3.0)),
    "exponential": (lambda x: x.exponential_(2), torch.distributions.Exponential(2.0)),
    "cauchy": (lambda x: x.cauchy_(), torch.distributions.Cauchy(0.0, 1.0)),
    "gamma": (lambda x: x.copy_(torch._standard_gamma(torch.full_like(x, 2))), torch.distributions.Gamma(2.0, 1.0)),
}


@pytest.mark.parametrize("launches", [1, 5000], ids=["within a launch", "across launches"])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_draws_follow_their_distribution_and_are_uncorrelated(name, launches):
    fill, distribution = DISTRIBUTIONS[name]
    count = 5000
    draws = torch.empty(count, device="keel")
    for part in draws.chunk(launches):
        fill(part)
    ranks = distribution.cdf(draws.cpu())
    # Kolmogorov and Smirnov's test, and one of neighbours' correlation, each at about the 0.1% level.
    assert (ranks.sort().values - torch.linspace(0, 1, count)).abs().max() < 1.95 / count**0.5
    assert torch.corrcoef(torch.stack([ranks[1:], ranks[:-1]]))[0, 1].abs() < 3.3 / count**0.5


def test_discrete_draws_are_even():
    counts = torch.randint(10, (10_000,), device="keel").bincount()
    assert ((counts - 1000.0).square() / 1000).sum() < 27.9  # Chi-squared with 9 degrees of freedom, at 0.1%.
    assert F.dropout(torch.ones(10_000, device="keel"), 0.3).eq(0).sum().item() == pytest.approx(3000, abs=150)
