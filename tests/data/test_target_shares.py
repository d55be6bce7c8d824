"""Every function takes a target's shares from Python as the command line does."""

from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pytest

import provfair

FUNCTIONS = {
    "upsample": provfair.upsample,
    "train": lambda run, target: provfair.train(run, lambda_="auto", epochs=1, target=target),
    "rerank": provfair.rerank,
    "sweep": lambda run, target: provfair.sweep(run, vary=["rerank.tolerance=0"], target=target),
}


@pytest.fixture(scope="module")
def run():
    return provfair.train(provfair.synth(users=200, items=100, interactions=3000), epochs=1)


@pytest.mark.parametrize("share", ["25%", "0.25", np.float32(0.25), Decimal("0.25")])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_share_may_be_text_or_any_number(run, function, share, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    result = FUNCTIONS[function](run, target=MappingProxyType({"minority": share}))
    if function == "sweep":
        assert result.target == "minority=0.25"
    else:
        result.save(tmp_path / "run.npz")
        stage = provfair.load(tmp_path / "run.npz").stages[-1]
        assert stage.options["target"] == {"minority": 0.25}
        assert stage.facts["target_shares"]["minority"] == pytest.approx(0.25)


@pytest.mark.parametrize("share", ["a quarter", 25, None, True, [0.25], float("nan")])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_bad_share_is_refused_before_the_input_is_read(function, share):
    with pytest.raises(provfair.OptionError, match="--target gives 'minority' the share"):
        FUNCTIONS[function]("absent.npz", target={"minority": share})


def test_a_methods_own_shares_too(run):
    far = provfair.rerank(run, method="far", weights={"minority": "90%"})
    assert far.stages[-1].options["weights"] == {"minority": 0.9}
