from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

import provfair
from provfair import CancelledError
from provfair.data.interactions import Interactions

MODELS = ["train.epochs=2", "train.factors=8", "train.lambda=0,0.3"]
VARY = [*MODELS, "rerank.method=far", "rerank.lambda=0.1,0.5,0.9"]  # far is much quicker than balance


def interrupt(run, after, **options):
    def progress(update):
        if update.done >= after:
            raise CancelledError

    with pytest.raises(CancelledError):
        provfair.sweep(run, vary=VARY, progress=progress, **options)


def test_it_goes_on_where_it_stopped_and_leaves_nothing(prepared, calls, cached_files):
    whole = provfair.sweep(prepared, vary=VARY)
    interrupt(prepared, after=4)
    assert cached_files()
    calls.clear()
    resumed = provfair.sweep(prepared, vary=VARY)
    assert calls == ["rerank"] * 2 * 2
    assert resumed.to_dict() == whole.to_dict()
    assert "had left 4 results" in resumed.summary[-1]
    assert not cached_files()


@pytest.mark.parametrize("change", ["content", "option", "version", "damage"])
def test_stale_results_are_not_used(prepared, calls, cached_files, monkeypatch, change):
    interrupt(prepared, after=1)
    if change == "content":
        prepared = replace(prepared, test=Interactions(prepared.test.users, prepared.test.items[::-1].copy()))
    elif change == "version":
        monkeypatch.setattr("provfair.sweeps.trial.__version__", "99")
    elif change == "damage":
        for path in filter(lambda path: path.is_file(), cached_files()):
            path.write_bytes(path.read_bytes()[:100])
    calls.clear()
    provfair.sweep(prepared, vary=VARY, target="equal" if change == "option" else None)
    assert (calls.count("train"), calls.count("rerank")) == (2, 12)


def test_no_resume_keeps_nothing(prepared, cached_files):
    interrupt(prepared, after=1, resume=False)
    assert not cached_files()


def test_a_cache_that_cannot_be_written_is_a_note(trained, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert "cannot be written" in provfair.sweep(trained, vary=["rerank.tolerance=0"]).notes[0]


def test_no_home_folder_is_a_note(trained, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(Path, "home", Mock(side_effect=RuntimeError("Could not determine home directory.")))
    assert "cannot be written" in provfair.sweep(trained, vary=["rerank.tolerance=0"]).notes[0]
