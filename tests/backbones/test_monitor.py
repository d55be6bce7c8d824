import threading

import numpy as np
import pytest

from provfair import CancelledError, synth
from provfair.backbones.base import Task
from provfair.backbones.monitor import Monitor, Validation, ValidationMetrics
from provfair.core.progress import Update
from provfair.runtime.threads import run_cancellable


@pytest.fixture
def best_and_last_epoch(monkeypatch):
    """The epoch that a monitor keeps and the number that it runs, when the epochs measure like this."""
    task = Task(synth(users=20, items=20, interactions=100), [], [], k=3)
    monkeypatch.setattr(
        Validation,
        "measure",
        lambda _, given, tick=None: given if type(given) is ValidationMetrics else ValidationMetrics(),
    )

    def watch(ndcgs, deltas=None, **options):
        monitor = Monitor(task, len(ndcgs), patience=2, **options)
        for e in monitor:
            monitor.record(ValidationMetrics(ndcgs[e - 1], np.array([e]), deltas and deltas[e - 1]))
        fit = monitor.fit()
        assert fit.model.exposure == [fit.facts["best_epoch"]]
        return fit.facts["best_epoch"], len(fit.facts["history"])

    return watch


def test_it_outlasts_a_dip_and_keeps_the_first_best(best_and_last_epoch):
    assert best_and_last_epoch([0.1, 0.05, 0.3, 0.3, 0.2, 0.9]) == (3, 5)


def test_a_slight_gain_is_kept_but_earns_no_patience(best_and_last_epoch):
    assert best_and_last_epoch([0.1, 0.2, 0.201, 0.2015, 0.9], min_gain=0.01) == (4, 4)


def test_it_keeps_the_best_epoch_on_target_and_does_not_settle_for_an_early_hit(best_and_last_epoch):
    ndcgs, deltas = [0.1, 0.5, 0.4, 0.4, 0.45, 0.9], [0.0, 0.3, 0.2, 0.1, 0.01, 0.0]
    assert best_and_last_epoch(ndcgs, deltas, tolerance=0.02) == (5, 5)


def test_it_keeps_the_nearest_epoch_when_none_is_on_target(best_and_last_epoch):
    assert best_and_last_epoch([0.5, 0.4, 0.3, 0.2, 0.1], [0.5, 0.4, 0.1, 0.2, 0.3], tolerance=0.02) == (3, 5)


def test_an_overfitted_epoch_on_target_loses_to_a_good_one_near_it(best_and_last_epoch):
    assert best_and_last_epoch([0.23, 0.2, 0.16], [0.03, 0.05, 0.0], tolerance=0.02) == (1, 3)
    assert best_and_last_epoch([0.23, 0.2, 0.21], [0.03, 0.05, 0.0], tolerance=0.02) == (3, 3)


def test_it_gives_up_on_a_target_that_only_gets_further_away(best_and_last_epoch):
    assert best_and_last_epoch([0.5] * 20, [0.1 + epoch / 100 for epoch in range(20)], tolerance=0.02) == (
        1,
        7,
    )


def test_a_cancel_does_not_wait_for_silent_work_which_ends_at_its_next_update():
    release, ended, updates = threading.Event(), threading.Event(), []

    def work(report):
        report(Update("Training", 1, 5, {"epoch": 1}))
        release.wait(30)
        with pytest.raises(CancelledError):
            report(Update("Training", 2, 5))
        ended.set()

    def cancel_at_a_heartbeat(update):
        assert threading.current_thread() is caller
        updates.append(update)
        if update.done and not update.figures:
            raise CancelledError

    caller = threading.current_thread()
    with pytest.raises(CancelledError):
        run_cancellable(work, cancel_at_a_heartbeat, Update("Training", 0))
    assert updates[-2:] == [Update("Training", 1, 5, {"epoch": 1}), Update("Training", 1, 5)]
    release.set()
    assert ended.wait(30)
