from functools import wraps

import pytest

import provfair
from provfair.data.run import STAGE_ORDER
from provfair.pipeline.plan import STAGES


@pytest.fixture(autouse=True)
def cached_files(tmp_path, monkeypatch):
    """Lists what sweeps have left in the cache folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda: sorted((tmp_path / "cache").glob("provfair/**/*"))


@pytest.fixture(scope="session")
def prepared():
    return provfair.synth(users=200, items=150, interactions=4000, tastes=3)


@pytest.fixture(scope="session")
def trained(prepared):
    return provfair.train(prepared, epochs=3, factors=8, candidates=20)


@pytest.fixture
def calls(monkeypatch):
    """The name of every stage that a sweep runs in this process."""
    names = []

    def counted(function):
        @wraps(function)
        def call(*arguments, **options):
            names.append(function.__name__)
            return function(*arguments, **options)

        return call

    for name in STAGE_ORDER:
        monkeypatch.setitem(STAGES, name, counted(STAGES[name]))
    return names
