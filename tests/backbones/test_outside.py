"""The backbones from other libraries give what their libraries would."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from provfair import OptionError, evaluate, synth, train, upsample
from provfair.backbones.base import Task
from provfair.backbones.neural import scorer_of
from provfair.core.errors import DivergedError
from provfair.data.interactions import NO_INTERACTIONS


@pytest.fixture(scope="module")
def run():
    """With repeated pairs, and no validation items, so that the last epoch is the one kept."""
    return upsample(replace(synth(users=80, items=60, tastes=3), validation=NO_INTERACTIONS))


def scores_of(run):
    return run.factors.users @ run.factors.items.T


def examples_of(run):
    pairs = run.train + run.added
    return scipy.sparse.coo_matrix((np.ones(len(pairs), np.float32), (pairs.users, pairs.items)), run.shape)


@pytest.mark.parametrize("loss", ["warp", "bpr"])
def test_lightfm_scores_are_the_librarys_less_the_user_bias(run, loss):
    library = pytest.importorskip("lightfm")
    model = library.LightFM(no_components=8, loss=loss, random_state=0).fit(examples_of(run), epochs=3)
    expected = model.predict(*np.indices(run.shape).reshape(2, -1)).reshape(run.shape)
    ours = train(run, backbone="lightfm", loss=loss, factors=8, epochs=3, weight_decay=0)
    assert scores_of(ours) == pytest.approx(expected - model.user_biases[:, None], abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*BLAS")
def test_wmf_epoch_by_epoch_is_the_librarys_single_fit(run):
    library = pytest.importorskip("implicit.cpu.als")
    model = library.AlternatingLeastSquares(8, regularization=5, alpha=3, iterations=3, random_state=0)
    model.fit(examples_of(run).tocsr(), show_progress=False)
    ours = train(run, backbone="wmf", factors=8, epochs=3, weight_decay=5, confidence=3)
    assert scores_of(ours) == pytest.approx(model.user_factors @ model.item_factors.T, abs=1e-3)


def test_wmfs_default_penalty_leaves_a_model_of_very_little_data():
    pytest.importorskip("implicit")
    assert scores_of(train(synth(users=12, items=12), backbone="wmf")).max() > 0.1


def test_pf_epoch_by_epoch_is_the_librarys_single_fit(run):
    cornac = pytest.importorskip("cornac")
    cells = examples_of(run).tocsr().tocoo()
    maps = ({number: number for number in range(size)} for size in run.shape)
    data = cornac.data.Dataset(*run.shape, *maps, (cells.row, cells.col, cells.data))
    model = cornac.models.HPF(k=4, max_iter=3, hierarchical=False, seed=0).fit(data)
    ours = train(run, backbone="pf", factors=4, epochs=3)
    assert scores_of(ours) == pytest.approx(model.Theta @ model.Beta.T, rel=1e-4)


def test_neumfs_scorer_is_the_networks_forward_pass(monkeypatch):
    torch = pytest.importorskip("torch")
    library = pytest.importorskip("cornac.models.ncf.backend_pt")
    monkeypatch.setattr("provfair.backbones.neural._ITEMS_AT_ONCE", 4)
    torch.manual_seed(0)
    network = library.NeuMF(5, 9, 4, (16, 8, 4))
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    expected = network(*torch.from_numpy(np.indices((5, 9)).reshape(2, -1))).detach().numpy().reshape(5, 9)
    scorer = scorer_of(network, Task(run=None, attributes=[], targets=[], k=10))
    assert scorer(np.array([3, 0])) == pytest.approx(expected[[3, 0]], abs=1e-6)


def test_neumf_learns_more_than_popularity_from_little_data():
    pytest.importorskip("cornac.models.ncf.backend_pt")
    small = synth(users=200, items=150, interactions=3000, tastes=4)
    popular, neumf = (evaluate(train(small, backbone=b)).metrics["ndcg"] for b in ("popular", "neumf"))
    assert neumf > 1.5 * popular


def test_vaecf_scores_are_logs_of_probabilities_over_the_uniform_one(run):
    pytest.importorskip("cornac.models.vaecf.vaecf")
    lifts = np.exp(scores_of(train(run, backbone="vaecf", epochs=20)))
    assert lifts.mean(axis=1) == pytest.approx(1, abs=1e-4)
    assert lifts.max() > 1.5


@pytest.mark.parametrize("backbone", ["neumf", "vaecf"])
def test_the_callers_torch_settings_are_left_alone(run, backbone):
    torch = pytest.importorskip("torch")
    pytest.importorskip("cornac")
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    train(run, backbone=backbone, epochs=1, threads=threads + 1)
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_a_diverging_fit_is_an_error(run):
    pytest.importorskip("cornac.models.vaecf.vaecf")
    with pytest.raises(DivergedError, match="--learning-rate"):
        train(run, backbone="vaecf", learning_rate=100)


@pytest.mark.parametrize(
    ("backbone", "module", "extra"),
    [
        ("lightfm", "lightfm", "lightfm"),
        ("wmf", "implicit.cpu.als", "backbones"),
        ("pf", "cornac.models.hpf.hpf", "backbones"),
        ("neumf", "cornac.models.ncf.backend_pt", "backbones"),
        ("vaecf", "cornac.models.vaecf.vaecf", "backbones"),
    ],
)
def test_a_missing_extra_gives_the_install_command(run, monkeypatch, backbone, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(OptionError, match=rf'pip install "\.\[{extra}\]"'):
        train(run, backbone=backbone)
