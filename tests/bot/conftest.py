import pytest
from bot.github import GitHub


@pytest.fixture
def github(box):
    with GitHub() as server:
        box.env.update(server.environment)
        yield server
    assert not server.violations


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
