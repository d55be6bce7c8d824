import gc

import pytest

import provfair
from provfair_cli.tui.plan import EditablePlan, Pipeline


@pytest.fixture(scope="session")
def trained():
    data = provfair.synth(users=200, items=120, catalog_share=0.2, interaction_share=0.13, tastes=4)
    return provfair.train(data, epochs=3, factors=8)


@pytest.fixture(scope="session")
def done():
    """A small pipeline that has run to its end."""
    plan = EditablePlan.demo().changed("data", users=200, items=120).changed("train", epochs=3, factors=8)
    return Pipeline.of(plan).evaluate()


@pytest.fixture(autouse=True)
def _fewer_collections():
    """Drawing makes many short-lived objects, and looking for cycles among them is slow."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    yield
    gc.set_threshold(*usual)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, trained):
    """Each test works in a folder of its own, which has run.npz."""
    monkeypatch.chdir(tmp_path)
    trained.save("run.npz")
    return tmp_path
