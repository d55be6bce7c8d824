import pytest

from provfair_cli.tui.plan import EditablePlan, Pipeline


@pytest.fixture(scope="session")
def done():
    """A small pipeline that has run to its end."""
    plan = EditablePlan.demo().changed("data", users=200, items=120).changed("train", epochs=3, factors=8)
    return Pipeline.of(plan).evaluate()
