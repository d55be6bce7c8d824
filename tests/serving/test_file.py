"""The policy file. Each sample was written by the first release with its format, and is never made again."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provfair import InputError, ProvfairError
from provfair.core.limits import MAX_POLICY_BYTES
from provfair.serving import Policy
from tests.serving.policies import IDS, figures_in, full_policy, serve, stream

FORMAT_1, SAMPLE = (Path(__file__).with_name(f"format-{number}.json") for number in (1, 2))
SCORES = stream(17)


def test_format_1_opens_whole_and_its_prices_give_the_lists_of_its_release(tmp_path):
    """format-1-served.json has the status and the frozen lists that commit 36104d1 gives for the sample."""
    expected = json.loads(FORMAT_1.with_name("format-1-served.json").read_text())
    Policy.load(FORMAT_1).save(tmp_path / "upgraded.json")
    for path in (FORMAT_1, tmp_path / "upgraded.json"):
        figures, released = figures_in(Policy.load(path).status()), figures_in(expected["status"])
        assert {key: figures[key] for key in released} == pytest.approx(released)
        assert serve(Policy.load(path, adapt=False), stream(200, seed=9)).tolist() == expected["lists"]


@pytest.mark.parametrize("cost", ["score", "relative", "ndcg"])
def test_format_1_keeps_its_cost(cost, tmp_path):
    document = json.loads(FORMAT_1.read_text())
    document["cost"]["name"] = cost
    (tmp_path / "policy.json").write_text(json.dumps(document))
    assert Policy.load(tmp_path / "policy.json").status()["cost"] == cost


def test_format_2_opens_whole(tmp_path):
    Policy.load(SAMPLE).save(tmp_path / "again.json")
    again, sample = (
        json.loads(path.read_text()) | {"crc32": None} for path in (tmp_path / "again.json", SAMPLE)
    )
    assert again == sample


def test_the_manual_describes_every_key():
    manual = (SAMPLE.parents[2] / "docs" / "policy-format.md").read_text()
    keys = {
        step for path in paths_in(json.loads(SAMPLE.read_text())) for step in path if isinstance(step, str)
    }
    assert [key for key in sorted(keys) if f"`{key}`" not in manual] == []


def test_a_saved_policy_continues_where_it_stopped(tmp_path):
    policy, scores = full_policy(), stream(150)
    serve(policy, scores[:70])
    policy.save(tmp_path / "policy.json")
    restarted = Policy.load(tmp_path / "policy.json")
    assert (serve(restarted, scores[70:]) == serve(policy, scores[70:])).all()
    assert restarted.status() == policy.status()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "policy.json").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(ProvfairError, match="No space left"):
        full_policy().save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_opens(encoding, tmp_path):
    text = json.dumps(json.loads(SAMPLE.read_text()), indent=2, sort_keys=True)
    (tmp_path / "policy.json").write_text(text, encoding, newline="\r\n")
    assert Policy.load(tmp_path / "policy.json").status() == Policy.load(SAMPLE).status()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "not a policy file"),
        (lambda text: "user,item,score\n", "not a policy file"),
        (lambda text: "[" * 100_000, "not a policy file"),
        (lambda text: text[:-200], "damaged or cut short"),
        (lambda text: text.replace('"format":2', '"format":3'), "format 3, and this provfair reads up to 2"),
        (lambda text: text.replace('"high":0.3', '"high":NaN'), "NaN is not a number"),
        (lambda text: text.replace('"high":0.3', '"high":3'), "gini.high must be a number from 0 to 1"),
        (lambda text: text.replace('"high":0.3', '"high":0.8'), "has changed since it was saved"),
        (lambda text: text.replace('"i1"', '"i0"'), "catalog.items must be free of repeats"),
        (lambda text: text.replace('"streaks"', '"streak"'), r"shares\[0\].streaks is missing"),
        (lambda _: FORMAT_1.read_text().replace('"debts"', '"debt"'), "debts is missing"),
        (lambda text: text.replace('"joined":[', '"joined":[0,'), "joined must be a list of 2\\d numbers"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(change, message, tmp_path):
    (tmp_path / "policy.json").write_text(change(SAMPLE.read_text()))
    with pytest.raises(InputError, match=message):
        Policy.load(tmp_path / "policy.json")


def test_a_file_may_be_edited_without_its_checksum(tmp_path):
    text = re.sub(r'"crc32":\d+', '"crc32":null', SAMPLE.read_text()).replace('"high":0.3', '"high":0.8')
    (tmp_path / "policy.json").write_text(text)
    assert Policy.load(tmp_path / "policy.json").status()["constraints"][-1]["limit"] == 0.8


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "policy.json").open("wb") as file:
        file.truncate(MAX_POLICY_BYTES + 1)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        Policy.load(tmp_path / "policy.json")


def paths_in(value, path=()):
    """Of a long list, only the first two members."""
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(min(len(value), 2 + (path == ("limits",)))):
            yield from paths_in(value[step], (*path, step))


def is_refused_or_works(path):
    try:
        policy = Policy.load(path)
    except InputError:
        return
    policy.add_item("new", ["p1", "another"])
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        for row in SCORES:
            shown = policy.rerank(IDS, row)
            assert len(set(shown) & set(IDS)) == len(shown) <= policy.k
        json.dumps(policy.status(), allow_nan=False)
    policy.save(path)
    Policy.load(path)


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    59,
    0.5,
    1e-320,
    1e30,
    1e99,
    -1e99,
    1e199,
    10**400,
    "",
    "male",
    [],
    [0],
    [[]],
    {},
]


@settings(max_examples=240)
@given(
    st.sampled_from(
        [
            (sample, path)
            for sample in (FORMAT_1, SAMPLE)
            for path in paths_in(json.loads(sample.read_text()))
            if path
        ]
    ),
    st.sampled_from([..., *ODD_VALUES]),
)
def test_any_changed_field_is_refused_or_harmless(tmp_path, field, value):
    sample, path = field
    owner = document = json.loads(sample.read_text())
    for step in path[:-1]:
        owner = owner[step]
    if value is ...:
        del owner[path[-1]]
    else:
        owner[path[-1]] = value
    (tmp_path / "policy.json").write_text(json.dumps(document))
    is_refused_or_works(tmp_path / "policy.json")


@settings(max_examples=40)
@given(st.integers(0, SAMPLE.stat().st_size), st.integers(0, 30), st.binary(max_size=3))
def test_any_changed_bytes_are_refused_or_harmless(tmp_path, start, length, inserted):
    content = re.sub(rb'"crc32":\d+', b'"crc32":null', SAMPLE.read_bytes())
    (tmp_path / "policy.json").write_bytes(content[:start] + inserted + content[start + length :])
    is_refused_or_works(tmp_path / "policy.json")
