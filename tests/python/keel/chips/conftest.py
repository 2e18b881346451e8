import pytest
import standins


@pytest.fixture(scope="session")
def stand_ins():
    return standins.folder()


@pytest.fixture
def chip(request):
    return standins.variables_for(request.param)
