import pytest

from tests.cli.support import Network


@pytest.fixture
def net(tmp_path):
    return Network(tmp_path)
