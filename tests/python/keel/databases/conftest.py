import random

import pytest


@pytest.fixture
def choose(request):
    """Gives all of a list's items under --every-sample, and otherwise a few, seeded by the test's name."""

    def chosen(items, count):
        items = list(items)
        if request.config.getoption("--every-sample") or len(items) <= count:
            return items
        return random.Random(request.node.name).sample(items, count)

    return chosen
