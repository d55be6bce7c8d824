import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import provfair
from provfair import InputError, ProvfairError
from provfair.data import run_file
from provfair.data.run_file import to_arrays
from provfair.files.atomic import atomic_write


@pytest.fixture(scope="module")
def run():
    data = provfair.upsample(provfair.synth(users=60, items=40, interactions=900))
    return provfair.rerank(provfair.train(data, backbone="popular"))


def content(run):
    file = io.BytesIO()
    run_file.write(run, file)
    return file.getvalue()


def archive(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return io.BytesIO(file.getvalue())


def test_a_run_survives_a_round_trip(run, tmp_path):
    run.save(tmp_path / "run.npz")
    again = provfair.load(tmp_path / "run.npz")

    for name, array in to_arrays(run).items():
        np.testing.assert_array_equal(to_arrays(again)[name], array, err_msg=name)
    assert provfair.evaluate(again).to_dict() == provfair.evaluate(run).to_dict()
    assert provfair.export(again).equals(provfair.export(run))


@given(st.lists(st.text(), min_size=60, max_size=60, unique=True))
@settings(max_examples=10)
def test_any_ids_survive(run, ids):
    assert provfair.load(io.BytesIO(content(replace(run, users=ids)))).users == ids


def test_it_opens_with_plain_numpy(run):
    arrays = dict(np.load(io.BytesIO(content(run)), allow_pickle=False))
    assert json.loads(arrays["header"].tobytes())["format_version"] == 1
    assert json.loads(arrays["item_ids"].tobytes()) == list(run.catalog.items)


def test_a_stage_drops_what_it_makes_stale(run):
    retrained = provfair.train(run, backbone="popular")
    assert retrained.lists is None
    assert [stage.name for stage in retrained.stages] == ["synth", "upsample", "train"]
    assert provfair.upsample(run).candidates is None
    again = provfair.rerank(provfair.rerank(run, target="equal", best_effort=True))
    np.testing.assert_array_equal(again.lists.items, run.lists.items)


@given(st.data())
def test_a_cut_or_mangled_file_is_refused_or_whole(run, data):
    good = content(run)
    place = data.draw(st.integers(4, len(good) - 1))
    bad = data.draw(
        st.sampled_from([good[:place], good[:place] + bytes([good[place] ^ 0x55]) + good[place + 1 :]])
    )
    try:
        opened = provfair.load(io.BytesIO(bad))
    except InputError:
        return
    assert content(opened) == good


@pytest.mark.parametrize(
    "name", ["lists_items", "train_users", "candidates_offsets", "item_groups", "provider_groups"]
)
def test_numbers_out_of_range_are_refused(run, name):
    arrays = to_arrays(run)
    with pytest.raises(InputError, match="damaged"):
        provfair.load(archive(**arrays | {name: arrays[name] + 10**6}))


def test_a_foreign_archive_is_refused():
    with pytest.raises(InputError, match="not a provfair run"):
        provfair.load(archive(x=np.arange(3)))


def test_a_newer_format_is_refused(run):
    header = np.frombuffer(b'{"format_version": 4}', np.uint8)
    with pytest.raises(InputError, match="Upgrade provfair"):
        provfair.load(archive(**to_arrays(run) | {"header": header}))


def test_an_array_that_claims_to_be_huge_is_refused():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped, zipped.open("header.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "|u1", "fortran_order": False, "shape": (10**13,)}
        )
    with pytest.raises(InputError, match="claims more data"):
        provfair.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    def write():
        with atomic_write(tmp_path / "out") as file:
            file.write(b"half")
            raise failure

    (tmp_path / "out").write_text("old")
    with pytest.raises((KeyboardInterrupt, ProvfairError)):
        write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_file_of_format_1_opens_whole():
    """Every release must pass this. Never make the file again."""
    path = Path(__file__).parent / "run_files" / "format-1.npz"
    run = provfair.load(path)

    counts = provfair.inspect(run)
    assert [counts[name] for name in ("users", "items", "labelled_items", "providers")] == [24, 21, 20, 7]
    assert [counts[name] for name in ("train", "validation", "test", "added")] == [122, 16, 22, 29]
    assert [stage.name for stage in run.stages] == ["prepare", "upsample", "train", "rerank"]
    assert provfair.export(run).row(0) == ("u01", "é 007", 1, 0.0001670400524744764)
    stored = np.load(path)
    np.testing.assert_array_equal(run.factors.items, stored["item_factors"])
    np.testing.assert_array_equal(run.boosts, stored["boosts"])
    np.testing.assert_array_equal(run.validation_scores, stored["validation_scores"])
    exposure = provfair.evaluate(run).results[-1].groups["minority"]["exposure"]
    assert exposure == pytest.approx(run.stage("rerank").facts["exposure_after"]["minority"])
    assert provfair.rerank(run, k=5).lists.lengths.tolist() == [5] * 24


def test_a_file_of_format_2_opens_whole():
    """Commit 36104d1 wrote it, and gave these figures. Never make the file again."""
    run = provfair.load(Path(__file__).parent / "run_files" / "format-2.npz")

    result = provfair.evaluate(run).to_dict()["results"][-1]
    assert (result["lists"], result["users"]) == (40, 8)
    assert result["attributes"]["gender"]["groups"]["female"]["exposure"] == pytest.approx(0.36381206)
    assert result["attributes"]["region"]["groups"]["Asia"]["exposure"] == pytest.approx(0.36388737)
    for lists in map(provfair.export, (run, provfair.rerank(run, k=4))):
        assert lists.select("user", "item", "rank", "request").row(0) == ("u0", "i2", 1, "r0")  # a pin
        assert "i11" not in lists["item"]  # an exclusion
