"""Provider and attribute tables that could be read in two ways, or in a wrong one."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provfair.core.errors import InputError, OptionError, ProvfairError
from tests.io.files import counts_of, measure, prepare, read, told
from tests.io.test_export import trained, written


def table(header, *rows, separator=","):
    """The rows get the items a, b, c and so on."""
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    columns = {"item": [*"abcd", *map(str, range(len(rows)))][: len(rows)]}
    columns |= dict(zip(header.split(","), zip(*rows, strict=True), strict=True))
    return pl.DataFrame(columns).write_csv(separator=separator)


def providers_of(**options):
    return prepare(by="popularity", **options).catalog.providers.ids


@pytest.mark.parametrize(
    "word",
    [
        "undefined",
        "UNSPECIFIED",
        "Not Specified",
        "not_available",
        "NotApplicable",
        "(not set)",
        "[unknown]",
        "Unknown.",
        "--",
        "???",
        "n.d.",
        "N\\A",
        "#N/A",
        "<NA>",
        "\\N",
        "#REF!",
        "(blank)",
        "No data",
        "missing",
        "TBD",
        "Prefer not to say",
        "Declined to state",
        "Unknown / Not reported",
        "unlabeled",
        "(no genres listed)",
        "gender_unknown",
        "keine Angabe",
        "—",
    ],
)
def test_words_for_no_label(word):
    run = prepare(providers=table("gender", "f", "m", "m", word))
    assert counts_of(run) == {"a": {"f": 1}, "b": {"m": 1}, "c": {"m": 1}}


def test_real_labels_stay():
    labels = [
        "other",
        "non-binary",
        "NO",
        "ND",
        "UN",
        "X",
        "0",
        "-1",
        "$$",
        "***",
        "<18",
        "Not Rated",
        "unisex",
    ]
    assert set(prepare(providers=table("kind", *labels)).groups().names) == set(labels)
    run = prepare(providers=table("award", "none", "gold", "gold", "gold"), merge="none=no award")
    assert run.groups().names == ("gold", "no award")


def test_words_for_no_provider_are_fewer():
    names = ["!!!", "Blank", "NA", "Nil", "Refused", "Unknown Mortal Orchestra"]
    gaps = ["Unknown Artist", "undefined", "Not Applicable (Na )", "[unknown]"]
    assert providers_of(providers=table("artist", *names, *gaps)) == names


@pytest.mark.parametrize("mark", [", ", ",", "; ", "/", " & ", " and "])
@pytest.mark.parametrize(
    "names", [["Ann Lee", "Bo Kim", "{0}", "Ann Lee"], ["Ann Lee", "Cy Roe", "{0}", "{0}"]]
)
@pytest.mark.parametrize("two_tables", [False, True])
def test_coauthors_are_refused_until_the_separator_is_given(mark, names, two_tables):
    options = {"providers": table("authors", *(name.format(f"Ann Lee{mark}Bo Kim") for name in names))}
    if two_tables:
        options["attributes"] = "authors,gender\nAnn Lee,f\nBo Kim,m\nCy Roe,m\n"
    separator = mark if mark[0] == " " else mark[0]
    with pytest.raises(InputError, match=f"line 4.*give --list-separator '{separator}'"):
        providers_of(**options)
    assert providers_of(**options, list_separator=separator) == sorted({"Bo Kim", *names} - {"{0}"})
    assert f"Ann Lee{mark}Bo Kim" in providers_of(**options, list_separator="|")


def test_names_with_marks_are_not_split():
    names = [
        "Joyce, James",
        "James, Henry",
        "Le Guin, Ursula K.",
        "Prince, Hal",
        "Prince",
        "AC/DC",
        "Sam & Dave",
    ]
    assert providers_of(providers=table("author", *names)) == sorted(names)
    both = table("author", *names, "Joyce, James; James, Henry")
    with pytest.raises(InputError, match="give --list-separator ';'"):
        providers_of(providers=both)
    assert providers_of(providers=both, list_separator=";") == sorted(names)


@pytest.mark.parametrize(
    "providers",
    [
        table("author,gender", ("Ann", "f"), ("Bo", "m"), ("Cy", "m"), ("Ann, Bo and Cy", "")),
        table("author,land", ("Lee, Ann", "x"), ("Kim, Bo", "y"), ("Roe, Cy", "x,y"), ("Kim, Bo", "y")),
    ],
)
def test_a_separator_that_would_misread_is_not_offered(providers):
    with pytest.raises(InputError, match=r"put \| between them"):
        prepare(providers=providers)


@pytest.mark.parametrize(
    "cells", [["a b", "a", "b", "b"], ["a & b", "a", "b", "b"], ["a,b", "b,c", "c,a", "a,c"]]
)
def test_labels_joined_in_other_ways(cells):
    with pytest.raises(InputError, match=r"line 2.*--list-separator"):
        prepare(providers=table("genre", *cells))


def test_a_stray_joined_label_is_no_group_of_its_own():
    run = prepare(providers=table("gender", "m,f", *"fm" * 600))
    assert run.groups().names == ("f", "m")
    assert "'m,f' in 1 row" in told(run)


LONG = "a,woman,1\na,indie,0\nb,woman,0\nb,indie,0\nc,woman,0\nc,indie,1\nd,woman,1\nd,indie,1\n"
WORDS = "a,sex,f\na,land,x\nb,sex,m\nb,land,y\nc,sex,m\nc,land,x\nd,sex,f\nd,land,y\n"


@pytest.mark.parametrize(
    ("providers", "by"),
    [
        *((rows, by) for rows in (LONG, WORDS) for by in (None, "3")),
        (LONG, "2"),
        *(("item,feature,value\n" + rows, by) for rows in (LONG, WORDS) for by in ("feature", "value")),
        *(("item,what,holds\n" + LONG, by) for by in ("what", "holds")),
        ("item,group,share\na,f,0.25\na,m,0.75\nb,m,1\nc,f,1\nd,m,1\n", "group"),
    ],
)
@pytest.mark.parametrize("column", [(), "provider=none"])
def test_a_row_for_each_item_and_feature_says_how_to_reshape_it(providers, by, column):
    with pytest.raises(InputError, match="pivot the table to one row for each item"):
        prepare(providers=providers, by=by, column=column, header="yes" if by and by.isalpha() else "no")


def test_a_row_for_each_provider_and_feature():
    with pytest.raises(InputError, match="one row for each provider"):
        prepare(providers=table("artist", *"abcd"), attributes="artist,key,value\n" + WORDS, by="value")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("gender,region", ["11", "12", "21", "22"]),
        ("sex,age_group", ["00", "01", "10", "12"]),
        ("geschlecht,land", ["11", "12", "21", "23"]),
        ("gender,region", ["fn", "fs", "mn", "ms"]),
    ],
)
def test_two_attributes_are_not_two_groups(header, cells):
    providers, both = table(header, *map(tuple, cells)), header.replace(",", "+")
    with pytest.raises((InputError, OptionError)) as refusal:
        prepare(providers=providers, by=header)
    assert f"--by '{both}'" in str(refusal.value)
    assert prepare(providers=providers, by=both).groups().names == tuple(map("+".join, cells))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("female,male", ["11", "12", "21", "22"]),
        ("indie,major", ["10", "12", "01", "22"]),
        ("gender_1,gender_2", ["10", "12", "01", "02"]),
        ("rock,country", ["10", "01", "01", "10"]),
    ],
)
def test_counts_named_for_groups(header, cells):
    run = prepare(providers=table(header, *map(tuple, cells)), by=header)
    assert counts_of(run)["a"][header.split(",")[0]] == 1


OVER_PROVIDERS = {"a": {"f+N": 1, "m+S": 2}, "b": {"m+S": 1}, "c": {"f+N": 1}}
INTERSECTIONS = {
    "a row for each provider": (
        {"providers": "item,provider,sex,land\na,1,f,N\na,2,m,S\na,3,m,S\nb,2,m,\nc,1,f,N\nc,4,m,?\n"},
        OVER_PROVIDERS,
    ),
    "paired cells": (
        {"providers": "item,provider,sex,land\na,1|2|3,f|m|m,N|S|S\nb,2,m,S\nc,,f,N\nd,4,,S\n"},
        OVER_PROVIDERS,
    ),
    "two tables": (
        {
            "providers": "item,provider\na,1\na,2\na,3\nb,2\nc,1\nd,4\n",
            "attributes": "provider,land,sex\n1,N,f\n2,S,m\n3,S,m\n4,S,\n",
        },
        OVER_PROVIDERS,
    ),
    "labels on items": (
        {"providers": "item,sex,land\na,f|m|m,N|S\nb,m,S\nc,f,\nd,,N\n"},
        {"a": {"f+N": 1, "f+S": 1, "m+N": 2, "m+S": 2}, "b": {"m+S": 1}},
    ),
    "one label on providers and one on items": (
        {"providers": "item,provider,sex,land\na,1,f,N|S\na,2,m,N|S\na,3,m,N|S\nb,2,m,S\n"},
        {"a": {"f+N": 1, "f+S": 1, "m+N": 2, "m+S": 2}, "b": {"m+S": 1}},
    ),
    "a column of that name": (
        {"providers": "item,sex,land,sex+land\na,f,N,x\nb,m,S,y\n"},
        {"a": {"x": 1}, "b": {"y": 1}},
    ),
}


@pytest.mark.parametrize(("options", "counts"), INTERSECTIONS.values(), ids=INTERSECTIONS)
def test_intersections_and_their_export(options, counts):
    run = trained(prepare(by="sex+land", **options))
    assert (run.groups().by, counts_of(run)) == ("sex+land", counts)
    assert (
        counts_of(read(written(run, "lists"), providers=written(run, "providers"), by="sex+land")) == counts
    )


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"providers": table("land", *"xyxz"), "unknown": "w"}, "--unknown names 'w'.*'x', 'y', 'z'"),
        ({"providers": table("land", *"xyxz"), "merge": "w=x"}, "--merge names 'w'"),
        ({"providers": "item,f,m\na,1,0\nb,0,1\n", "by": "f,m", "unknown": "0"}, "--unknown is for labels"),
        ({"providers": table("popularity", "hit", "niche"), "by": "popularity"}, "Rename the column"),
        ({"providers": table("seller", *"ssss"), "by": "popularity"}, "'s' in every row"),
        ({"providers": table("seller", "4.5", "3.0", "4.1"), "by": "popularity"}, "fractions"),
        ({"providers": table("is_owner", *"0110"), "by": "popularity"}, "flags or counts"),
        ({"providers": "item,code,sex\n0.5,a,f\n0.25,b,m\n", "by": "sex"}, "--column providers.item=NAME"),
        ({"providers": "item,sex\nTotal,3\na,f\nb,m\nc,m\n"}, "line 2 looks like a row of totals"),
        ({"providers": "item,who,sex\na,1,f\na,2,m\na,3,m\nb,2,m\n", "by": "sex"}, "--column provider=who"),
        ({"providers": table("genre:token_seq", "a, b", "a c", separator="\t")}, "--list-separator ','"),
        (
            {"providers": table("director", *"1212"), "attributes": "id,studio_id,sex\n1,2,f\n2,1,m\n"},
            "could be 'id' or 'studio_id'",
        ),
    ],
)
def test_what_could_be_misread_is_refused(options, problem):
    with pytest.raises((InputError, OptionError), match=problem):
        prepare(**options)


def test_a_measure_of_popularity_is_no_rival():
    assert (
        prepare(providers=table("popularity", "7.5", "0.6", "21.9"), by="popularity").catalog.groups is None
    )


PROVIDER_NAMES = ["provider", "director_id", "authorName", "artist", "who", "person", "name", "maker_code"]
UNUSED_NAMES = ["title", "year", "studio", "publisher_id", "id", "name", "value", "x", "is_owner", "movie_id"]


def outcome(**options):
    """The items' parts, and the providers behind them if they are known."""
    run = prepare(**options)
    providers = run.catalog.providers
    parts = run.groups().names, run.catalog.items, run.groups().parts.toarray().tolist()
    return parts, providers and (providers.ids, providers.items.toarray().tolist())


@settings(max_examples=150)
@given(st.data())
def test_renamed_reordered_or_added_columns_change_nothing_silently(data):
    def cells(values, n):
        return data.draw(st.lists(st.sampled_from(values), min_size=n, max_size=n))

    credits = sorted(
        {*zip("abcd", "1234", strict=True), *zip(cells("abcd", 4), cells("12345", 4), strict=True)}
    )
    sex = dict(zip("12345", "fm" + "".join(cells("fm", 3)), strict=True))
    items, people = map(list, zip(*credits, strict=True))
    tables = {"providers": {"item": items, "provider": people}}
    if data.draw(st.booleans()):
        tables["attributes"] = {"provider": list(sex), "sex": list(sex.values())}
    else:
        gaps = [False] * 2 + cells([False, False, True], len(people) - 2)
        tables["providers"]["sex"] = [None if gap else sex[p] for p, gap in zip(people, gaps, strict=True)]
    try:
        expected = outcome(
            by="sex", **{kind: pl.DataFrame(table).write_csv() for kind, table in tables.items()}
        )
    except InputError:  # The gaps have left one group.
        return

    names = {"item": ["item", "movie_id", "id", "sku"], "provider": PROVIDER_NAMES, "sex": ["sex", "kind"]}
    change = data.draw(st.sampled_from(["rename", "add"]))
    names = {
        old: data.draw(st.sampled_from(new)) if change == "rename" else old for old, new in names.items()
    }
    changed = {}
    for kind, original in tables.items():
        columns = {names[name]: values for name, values in original.items()}
        if change == "add":
            values = data.draw(st.sampled_from(["k", "01", "12345", "abcd", "fm", ["0.5", "1.25"]]))
            columns[data.draw(st.sampled_from(UNUSED_NAMES))] = cells(values, len(original["provider"]))
        changed[kind] = pl.DataFrame(columns).select(data.draw(st.permutations(list(columns)))).write_csv()
    try:
        parts, providers = outcome(by=data.draw(st.sampled_from([None, names["sex"]])), **changed)
    except ProvfairError:
        return
    assert parts == expected[0]
    assert providers in (None, expected[1])


def test_a_last_item_called_total_is_no_row_of_totals():
    providers = "item,gender\na,0\nb,1\nc,1\nd,0\n"
    for last, expected in (("Total,1", 3 / 5), ("Total,2", 2 / 4)):
        assert measure("user,item\nu,a\n", f"{providers}{last}\n").groups["1"]["catalog"] == expected
