import pytest

from tests.transfer.nodes import Nodes


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "")  # so that it is put back
    return Nodes(tmp_path)
