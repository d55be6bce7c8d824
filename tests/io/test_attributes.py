"""Several attributes: from their tables, crossed, in the run file, and with a target each."""

import itertools
import json

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.api.inputs import InputReader
from provfair.core.errors import InputError, OptionError
from provfair.core.options import parameters
from tests.io.files import counts_of, file, options_of, prepare, told

RATINGS = "user,item\n" + "".join(f"u{n},{item}\n" for n, item in enumerate("aaabbcde"))
CREDITS = (
    "item,director_id,genre\na,ann,drama\na,bo,drama\nb,bo,comedy\nc,cy,drama\nd,ann,comedy\ne,di,drama\n"
)
PEOPLE = (
    "director_id,name,gender,age\nann,Ann Lee,female,old\nbo,Bo Kim,male,young\ncy,,male,old\ndi,Di,,old\n"
)
PLACES = "item,continent\na,Asia|Europe\nb,Asia\nc,Europe\ne,Europe\nf,Asia\n"
BOTH = {"providers": [CREDITS, PLACES], "attributes": PEOPLE}
GENDER = {"a": {"female": 1, "male": 1}, "b": {"male": 1}, "c": {"male": 1}, "d": {"female": 1}}


def made(by=("gender", "continent"), **options):
    return prepare(RATINGS, **{**BOTH, "by": by, **options})


def names(run):
    return [groups.by for groups in run.attributes()]


def regrouped(run, **options):
    return InputReader(options_of(**options)).open([run], [None])[0]["run"]


def saved(run, folder):
    run.save(folder / "run.npz")
    return provfair.load(folder / "run.npz")


def facts(run):
    """All that the run knows of its attributes."""
    catalog = run.catalog
    return {
        groups.by: (
            counts_of(run, groups.by),
            [catalog.providers_in(groups, g).tolist() for g in range(len(groups))],
        )
        for groups in (*run.attributes(), *catalog.attributes)
    }


@pytest.mark.parametrize("tables", [[CREDITS, PLACES], [PLACES, CREDITS]])
def test_each_attribute_has_the_shares_that_it_has_alone(tables):
    run = made(providers=tables)
    gender, continent = run.attributes()

    assert sorted(run.catalog.items) == list("abcdef")
    assert counts_of(run, "gender") == GENDER
    assert gender.catalog_shares.tolist() == [1.5 / 4, 2.5 / 4]
    assert continent.catalog_shares.tolist() == [2.5 / 5, 2.5 / 5]
    assert run.catalog.providers.names == ["Ann Lee", "Bo Kim", "", "Di"]
    assert run.catalog.providers_in(gender, 0).tolist() == [True, False, False, False]
    assert run.catalog.providers_in(continent, 0).tolist() == [True, True, False, False]


def test_tables_with_one_possible_column_need_no_by():
    run = prepare(RATINGS, providers=["item,gender\na,f\nb,m\nc,m\n", "item,artist\na,x\nb,y\nc,y\n", PLACES])
    assert (names(run), run.catalog.providers.ids) == (["gender", "continent"], ["x", "y"])


def test_attributes_come_from_either_of_two_joined_tables():
    run = made(["genre", "age", "gender"], providers=CREDITS)
    assert names(run) == ["genre", "age", "gender"]
    assert counts_of(run, "genre")["a"] == {"drama": 1}
    assert counts_of(run, "age")["a"] == {"old": 1, "young": 1}


@pytest.mark.parametrize(
    ("by", "of_a"),
    [
        ("gender+age", {"female+old": 1, "male+young": 1}),
        ("gender+continent", {"female+Asia": 1, "female+Europe": 1, "male+Asia": 1, "male+Europe": 1}),
        ("gender+genre+age", {"female+drama+old": 1, "male+drama+young": 1}),
        ("gender+popularity", {"female+head": 1, "male+head": 1}),
    ],
)
def test_intersections_are_the_same_from_tables_and_from_a_run(by, of_a, tmp_path):
    direct, later = saved(made(by), tmp_path), saved(made(["gender", "age", "genre", "continent"]), tmp_path)

    assert names(direct) == [by]
    assert counts_of(direct, by)["a"] == of_a
    assert counts_of(direct, by) == counts_of(later, by)
    assert "e" not in counts_of(direct, by)


@pytest.mark.parametrize("seed", range(3))
def test_an_intersection_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    people = {f"p{n}": (random.choice(["f", "m", ""]), random.choice(["x", "y", "z"])) for n in range(9)}
    credits = {item: set(random.choice(list(people), 3)) for item in "abcde"}
    places = {item: set(random.choice(["N", "S", "W"], 2)) for item in "abcde"}
    run = prepare(
        RATINGS,
        providers=[
            "item,provider\n"
            + "".join(f"{item},{'|'.join(providers)}\n" for item, providers in credits.items()),
            "item,place\n" + "".join(f"{item},{'|'.join(labels)}\n" for item, labels in places.items()),
        ],
        attributes="provider,sex,tier\n" + "".join(f"{p},{s},{t}\n" for p, (s, t) in people.items()),
        by="sex+place+tier",
    )

    expected = {}
    for item in credits:
        for (sex, tier), place in itertools.product(map(people.get, credits[item]), places[item]):
            if sex:
                counts, name = expected.setdefault(item, {}), f"{sex}+{place}+{tier}"
                counts[name] = counts.get(name, 0) + 1
    assert counts_of(run) == expected


def test_two_tables_of_the_same_providers_are_crossed_over_them_and_others_are_not():
    genders = "item,director,gender\na,ann|bo,f|m\nb,bo,m\nc,bo,m\n"
    same = prepare(
        RATINGS,
        providers=[genders, "item,director,age\na,ann|bo,old|new\nb,bo,new\nc,bo,new\n"],
        by="gender+age",
    )
    other = prepare(
        RATINGS, providers=[genders, "item,studio,age\na,s|t,old|new\nb,t,new\nc,t,new\n"], by="gender+age"
    )

    assert counts_of(same)["a"] == {"f+old": 1, "m+new": 1}
    assert len(counts_of(other)["a"]) == 4
    assert "Only those of 1-providers.csv count" in told(other)


def test_a_provider_with_two_citizenships_labels_their_items():
    table = "item,author,country\na,ann,UK|US\nb,ann,US|UK\nc,bo,US\n"
    run = prepare(RATINGS, providers=table)
    assert (counts_of(run)["b"], run.catalog.providers.ids) == ({"UK": 1, "US": 1}, ["ann", "bo"])
    with pytest.raises(InputError, match="A provider has one label"):
        prepare(RATINGS, providers=table.replace("US|UK", "US"))


def test_names_may_hold_a_plus_a_comma_or_a_colon():
    table = "item,C++,a:b,women,men\na,18+,x:1,1,0\nb,kids,y,0,1\nc,kids,y,0.5,0.5\n"
    run = prepare(RATINGS, providers=table, by=["C++", "a:b", "C+++a:b", "women,men"])
    targets = run.targets(run.attributes(), ["C++:18+=0.25", "a:b:x:1=0.125", "C+++a:b:equal", "women=0.75"])

    assert run.groups("C+++a:b").names == ("18++x:1", "kids+y")
    assert [target.shares[0] for target in targets] == [0.25, 0.125, 0.5, 0.25]


def test_unknown_and_merge_hold_for_any_table_or_for_the_attribute_that_they_name():
    table = "item,gender,tier\na,1,1\nb,2,2\nc,0,0\n"
    run = prepare(
        RATINGS,
        providers=[table, PLACES],
        by=["gender", "tier", "continent"],
        unknown="gender:0",
        merge=["gender:1=female", "Asia=East"],
    )
    assert [groups.names for groups in run.attributes()] == [
        ("2", "female"),
        ("0", "1", "2"),
        ("East", "Europe"),
    ]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"by": ["gender", "contnent"]}, OptionError, "Did you mean 'continent'"),
        ({"providers": [CREDITS, PLACES, PLACES]}, OptionError, "could be those of 2-providers.csv or of 3-"),
        (
            {"providers": [CREDITS, "item,continent\n1,Asia\n2,Europe\n"]},
            InputError,
            "2-providers.csv do not match",
        ),
        (
            {"providers": [CREDITS.replace("ann", "x").replace("bo", "y").replace("cy", "z"), PLACES]},
            InputError,
            "provider ids of 1-providers.csv",
        ),
        ({"merge": "Asai=East"}, OptionError, "Did you mean 'asia'"),
        ({"by": "gender,continent"}, OptionError, "For several attributes, repeat"),
    ],
)
def test_mistakes_are_named(options, error, words):
    with pytest.raises(error, match=words):
        made(**options)


def test_a_regrouped_run_uses_the_new_attribute_and_keeps_the_old(tmp_path):
    first = made("gender", providers=CREDITS)
    run = saved(regrouped(first, providers=PLACES), tmp_path)
    both = regrouped(first, providers=PLACES, by=["gender", "continent", "gender+continent"])

    assert names(run) == ["continent"]
    assert facts(run) == facts(made())
    assert list(provfair.inspect(run)["attributes"]) == ["continent", "gender"]
    assert facts(both) == facts(made(["gender", "continent", "gender+continent"]))


def test_the_run_file_keeps_everything_and_stays_format_1_if_it_can(tmp_path):
    def version():
        return json.loads(np.load(tmp_path / "run.npz")["header"].tobytes())["format_version"]

    run = made(["continent", "gender", "popularity", "age+gender"])
    assert (facts(saved(run, tmp_path)), version()) == (facts(run), 2)
    assert names(saved(run, tmp_path)) == ["continent", "gender", "popularity", "age+gender"]
    one = saved(made("gender"), tmp_path)
    assert (one.catalog.providers.names[0], version()) == ("Ann Lee", 1)


def test_the_exported_table_reads_back_the_same():
    by = ["gender", "continent", "genre", "gender+age", "age+continent"]
    run = made(by)
    table = provfair.export(run, table="providers")

    for source in table, table.write_csv():
        again = prepare(RATINGS, providers=source, by=by)
        assert facts(again) == facts(run)
        assert again.catalog.providers.names == run.catalog.providers.names


def test_names_beside_ids_in_one_table():
    table = pl.DataFrame(
        {
            "item": list("abc"),
            "artist_id": ["1|2", "2", "3"],
            "artist_name": ["A|B", "B", "C|D"],
            "name": list("xyz"),
            "gender": ["f|m", "m", "m"],
        }
    )
    assert prepare(RATINGS, providers=table).catalog.providers.names == ["A", "B", "C|D"]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("item,name,artist,gender\na,Ann,1,f\nb,Ann,1,f\nc,Bo,2,m\n", ["Ann", "Bo"]),
        ("item,artist,name,gender\na,1,Ann,f\nb,2,Bo,m\nc,3,Cy,m\n", ["Ann", "Bo", "Cy"]),
        ("item,artist,name,gender\na,1,Song,f\nb,1,Ode,f\nc,2,Air,m\n", None),
        ("item,name,artist,gender\na,Song,1,f\nb,Ode,2,m\nc,Air,3,m\n", None),
    ],
)
def test_a_bare_name_is_the_providers_only_with_evidence(table, expected):
    assert prepare(RATINGS, providers=table).catalog.providers.names == expected


def test_a_table_of_providers_without_items_points_to_attributes():
    with pytest.raises(InputError, match="If its rows are providers, give it as --attributes"):
        prepare(RATINGS, providers="director_id,name,gender\n1,Ann,f\n2,Bo,m\n")


def targets(asked, by=("gender", "continent")):
    (declared,) = (p for p in parameters(provfair.upsample) if p.name == "target")
    run = made(by)
    return [(t.shares[0].round(3), t.is_free) for t in run.targets(run.attributes(), declared.convert(asked))]


@pytest.mark.parametrize(
    ("asked", "gender", "continent"),
    [
        (None, (0.375, False), (0.5, False)),
        ("female=0.1", (0.1, False), (0.5, False)),
        (["Gender:female=10%", "continent:Europe=0.8"], (0.1, False), (0.2, False)),
        ("gender:female=0.1,Asia=0.3", (0.1, False), (0.3, False)),
        (["equal", "Asia=0.3"], (0.5, False), (0.3, False)),
        ("none", (0.375, True), (0.5, True)),
        ({"gender": {"female": 0.1}, "continent": "none"}, (0.1, False), (0.5, True)),
        ({"female": 0.1, "continent:Asia": 0.3}, (0.1, False), (0.3, False)),
    ],
)
def test_a_target_for_each_attribute(asked, gender, continent):
    assert targets(asked) == [gender, continent]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("age:equal", "names the attribute 'age'"),
        ("old=0.1", "which is no group"),
        ("gender:Asia=0.1", "not a group of 'gender'"),
        (["equal", "catalog"], "both catalog and equal"),
        (["gender:none", "female=0.1"], "both none and female=0.1"),
        (["equal", "female=0.1", "Asia=0.1"], "both equal and female=0.1"),
        (["female=0.1", "gender:female=0.2"], "twice"),
    ],
)
def test_no_target_is_ignored(asked, words):
    with pytest.raises(OptionError, match=words):
        targets(asked)


def test_a_label_of_two_attributes_needs_its_prefix():
    run = prepare(RATINGS, providers="item,new,local\na,yes,no\nb,no,yes\nc,no,no\n", by=["new", "local"])
    with pytest.raises(OptionError, match=r"as in 'new:yes=0\.1'"):
        run.targets(run.attributes(), "yes=0.5")
    assert run.targets(run.attributes(), "local:yes=0.75,no=0.25")[1].shares.tolist() == [0.25, 0.75]


def test_upsample_works_on_one_attribute():
    run = made(ratios="1,0,0")
    assert "by 'gender' alone, and not by 'continent'" in told(provfair.upsample(run))
    assert provfair.upsample(run, by="continent").stages[-1].aim.by == "continent"
    with pytest.raises(OptionError, match="works on one attribute"):
        provfair.upsample(run, by=["gender", "continent"])
    with pytest.raises(OptionError, match="needs a share"):
        provfair.upsample(run, target="none")


def test_an_options_file_takes_lists_and_the_command_line_repeats(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"ratings": RATINGS, "credits": CREDITS, "places": PLACES, "people": PEOPLE}.items():
        (tmp_path / f"{name}.csv").write_bytes(file(text).read())
    (tmp_path / "own.toml").write_text(
        '[prepare]\nproviders = ["credits.csv", "places.csv"]\nattributes = "people.csv"\n'
        'by = ["gender", "continent"]\n'
    )
    tables = (
        "--providers credits.csv --attributes people.csv --providers places.csv --by gender --by continent"
    )

    for options in "--config own.toml", tables:
        assert cli(f"prepare ratings.csv {options} -o run.npz").returncode == 0
        assert facts(provfair.load(tmp_path / "run.npz")) == facts(made())
    assert "By continent" in cli("inspect run.npz").stdout
    assert "is also an input" in cli(f"prepare ratings.csv {tables} -o places.csv").stderr
