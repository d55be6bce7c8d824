from dataclasses import replace

import pytest

import provfair
from provfair import CancelledError
from provfair.data.interactions import Interactions

VARY = ["train.epochs=2", "train.factors=8", "train.lambda=0,0.3", "rerank.tolerance=0,0.01,0.02"]


def interrupt(run, after, **options):
    def progress(update):
        if update.done >= after:
            raise CancelledError

    with pytest.raises(CancelledError):
        provfair.sweep(run, vary=VARY, progress=progress, **options)


def test_it_goes_on_where_it_stopped_and_leaves_nothing(prepared, calls, journals):
    whole = provfair.sweep(prepared, vary=VARY)
    interrupt(prepared, after=4)
    assert journals()
    calls.clear()
    resumed = provfair.sweep(prepared, vary=VARY)
    assert calls == ["rerank"] * 2 * 2
    assert resumed.to_dict() == whole.to_dict()
    assert "had left 4 results" in resumed.summary[-1]
    assert not journals()


@pytest.mark.parametrize("change", ["content", "option", "version", "damage"])
def test_stale_results_are_not_used(prepared, calls, journals, monkeypatch, change):
    interrupt(prepared, after=1)
    if change == "content":
        prepared = replace(prepared, test=Interactions(prepared.test.users, prepared.test.items[::-1].copy()))
    elif change == "version":
        monkeypatch.setattr("provfair.sweeps.journal.__version__", "99")
    elif change == "damage":
        for path in filter(lambda path: path.is_file(), journals()):
            path.write_bytes(path.read_bytes()[:100])
    calls.clear()
    provfair.sweep(prepared, vary=VARY, target="equal" if change == "option" else None)
    assert (calls.count("train"), calls.count("rerank")) == (2, 12)


def test_no_resume_keeps_nothing(prepared, journals):
    interrupt(prepared, after=1, resume=False)
    assert not journals()


def test_a_cache_that_cannot_be_written_is_a_note(trained, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert "cannot be written" in provfair.sweep(trained, vary=["rerank.tolerance=0"]).notes[0]
