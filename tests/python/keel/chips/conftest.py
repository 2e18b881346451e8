import pytest
import standins


@pytest.fixture
def stand_ins():
    return standins.folder()


@pytest.fixture
def chip(request):
    return standins.variables_for(request.param)
