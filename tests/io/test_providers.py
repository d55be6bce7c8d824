import pandas as pd
import polars as pl
import pytest

import provfair
from provfair.api.inputs import InputReader
from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_GROUPS
from tests.io.files import PROVIDERS, RATINGS, counts_of, lists_of, measure, options_of, prepare, read, rows

COUNTS = {"a": {"female": 1, "male": 2}, "b": {"male": 1}, "c": {"female": 1}}
LINKS = "movie_id,director_id\na,1\na,2\na,3\nb,2\nc,1\nc,4\nd,4\n"
WAYS = {
    "one table": {
        "providers": "item,provider,gender\na,1,female\na,2,male\na,3,male\nb,2,male\nc,1,female\nd,4,\n"
    },
    "paired cells": {
        "providers": "item,provider,gender\na,1|2|3,female|male|male\nb,2,male\nc,4 | 1,|female\nd,,\n"
    },
    "two tables": {
        "providers": LINKS,
        "attributes": "director_id,name,gender\n1,Ann,female\n2,Bo,male\n3,Cy,male\n4,Di,unknown\n",
    },
    "two tables without headers": {
        "providers": LINKS.partition("\n")[2],
        "attributes": "1,female\n2,male\n3,male\n4,n/a\n",
    },
    "two tables joined by a shared name": {
        "providers": LINKS.replace("director_id", "regisseur"),
        "attributes": "gender,regisseur\nfemale,1\nmale,2\nmale,3\n",
    },
    "labels on items": {"providers": "item,gender\na,male|female|male\nb,male\nc,female\nd,NULL\n"},
    "labels without a header": {"providers": "a::Up: 1::male|female|male\nb::B::male\nc::C::female\n"},
    "numbers": {"providers": "item,female,male\na,1,2\nb,0,1\nc,1.0,\nd,,\n", "by": "male,female"},
    "numbers on providers": {
        "providers": LINKS,
        "attributes": "id,female,male\n1,1,0\n2,0,1\n3,0,1\n4,0,0\n",
        "by": "female,male",
    },
    "lists in a frame": {
        "providers": pl.DataFrame(
            {"item": ["a", "b", "c"], "gender": [["male", "female", "male"], ["male"], ["female", None]]}
        )
    },
    "gaps in pandas": {
        "providers": pd.DataFrame(
            {
                "item": list("aaabcd"),
                "author": [1, 2, 3, 2, 1, None],
                "sex": ["female", "male", "male", None, None, None],
            }
        )
    },
    "spaces between labels": {
        "providers": "item,gender\na,male  female male\nb,male\nc,female\nd,not specified\n",
        "list_separator": "space",
    },
    "tabs between labels": {
        "providers": "item,gender\na,male\tfemale\tmale\nb,male\nc,female\n",
        "list_separator": "tab",
    },
    "slashes between labels": {
        "providers": "item,gender\na,male/female/male\nb,male\nc,female\nd,N/A\n",
        "list_separator": "/",
    },
    "RecBole's token_seq": {
        "providers": "item_id:token\tgender:token_seq\na\tmale female male\nb\tmale\nc\tfemale\n",
        "by": "gender",
    },
    "another list separator": {
        "providers": 'item,gender\na,"male, female, male"\nb,male\nc,female\n',
        "list_separator": ",",
    },
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_gives_the_same_groups(way):
    assert counts_of(prepare(**WAYS[way])) == COUNTS


@pytest.mark.parametrize("way", ["one table", "paired cells", "two tables", "labels on items", "numbers"])
def test_rows_reversed_and_repeated_change_nothing(way):
    def mangled(table):
        header, *body = table.splitlines()
        return "\n".join([header, *body[::-1], *body[:2]])

    options = {name: mangled(value) if "\n" in value else value for name, value in WAYS[way].items()}
    assert rows(prepare(**options), "providers") == rows(prepare(**WAYS[way]), "providers")


def test_spellings_of_a_label_are_one_group():
    run = prepare(providers="item,gender\na,Female\nb,female \nc,FEMALE.\nd,Male\n")
    assert run.groups().names == ("female", "Male")
    assert run.groups().catalog_shares.tolist() == [0.75, 0.25]


def test_a_label_beats_a_blank():
    run = prepare(providers="item,provider,gender\na,p,\nb,p,female\nc,q,male\nd,,male\n")
    assert counts_of(run) == {"a": {"female": 1}, "b": {"female": 1}, "c": {"male": 1}, "d": {"male": 1}}
    assert run.catalog.groups.of_providers.tolist() == [0, 1]


def test_a_provider_with_two_labels():
    table = "item,artist,genre\na,p,pop\nb,q,pop\n\nc,p,jazz\n"
    with pytest.raises(
        InputError, match=r"'p' is 'pop' on line 2 and 'jazz' on line 5.*--column provider=none"
    ):
        prepare(providers=table)
    run = prepare(providers=table, column="provider=none")
    assert counts_of(run) == {"a": {"pop": 1}, "b": {"pop": 1}, "c": {"jazz": 1}}
    assert run.catalog.providers is None


def test_several_possible_providers_leave_the_audit_running():
    table = "isbn,author,correct_author,publisher,gender\na,A,A,X,female\nb,B,B,X,male\nc,B,B,Y,male\n"
    run = prepare(providers=table)
    assert run.catalog.providers is None
    assert len(counts_of(run)) == 3
    assert "--column provider=NAME" in run.stages[0].notes[0]
    assert prepare(providers=table, column="provider=author").catalog.providers.ids == ["A", "B"]


def test_unknown_and_merge():
    table = "item,region\na,NA\nb,EU\nc,Europe\nd,tbc\n"
    with pytest.raises(InputError, match=r"line 2.*--unknown NA.*--merge"):
        prepare(providers=table)
    run = prepare(providers=table, merge=["na=North America", "EU=Europe"], unknown=["TBC", "undefined"])
    assert counts_of(run) == {"a": {"North America": 1}, "b": {"Europe": 1}, "c": {"Europe": 1}}
    assert "a" not in counts_of(prepare(providers=table, unknown="NA"))


def test_a_comma_inside_a_label_is_fine_unless_its_parts_are_labels():
    table = 'item,country\na,Canada\nb,France\nc,"Korea, South"\n'
    assert len(prepare(providers=table).groups()) == 3
    with pytest.raises(InputError, match=r"line 5.*--list-separator ','"):
        prepare(providers=table + 'd,"Canada,France"\n')


def test_popularity_keeps_the_providers_and_credit_is_stored():
    run = prepare(providers=PROVIDERS, by="popularity")
    assert run.catalog.groups is None
    assert run.catalog.providers.ids == ["p1", "p2", "p3"]
    assert prepare(providers=PROVIDERS, credit="provider").groups().credit == "provider"


MANY = "item,code\na,x\nb,x\nc,x\n" + "".join(f"i{n},v{n}\n" for n in range(MAX_GROUPS))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"providers": "item,gender\na,male\nb,Male\nc,\n"}, "takes two groups"),
        ({"providers": "item,gender,country\na,f,x\nb,m,y\n"}, "'gender', 'country'.*--by"),
        ({"providers": PROVIDERS, "by": "gendre"}, "Did you mean 'gender'"),
        ({"providers": LINKS, "unknown": "0"}, "--attributes FILE"),
        ({"attributes": "provider,gender\np,f\n"}, "--attributes needs --providers"),
        ({"providers": "item,female\na,0.5\nb,1\nc,0\n"}, "holds shares.*--by A,B"),
        ({"providers": MANY}, "probably the wrong column"),
        ({"providers": "item,provider,gender\na,1|2|3,f|m\n"}, "line 2.*another number of labels"),
        ({"providers": "item,f,m\na,1,0\nb,-1,1\n", "by": "f,m"}, "line 3: 'f' is '-1'"),
        (
            {"providers": "item,f,m\na,1,0\na,0,1\n", "by": "f,m"},
            "'a' has different numbers on lines 2 and 3",
        ),
        ({"providers": LINKS, "attributes": "director_id,gender\n1.0,f\n2.0,m\n"}, "decimal point"),
    ],
)
def test_what_cannot_be_read_says_why(options, problem):
    with pytest.raises((InputError, OptionError), match=problem):
        prepare(**options)


def regroup(run, options):
    [opened] = InputReader(options).open([run], [None])
    return opened["run"]


def test_regroup_keeps_numbers_and_adds_new_items():
    run = prepare(providers=PROVIDERS)
    regrouped = regroup(run, options_of(providers="item,land\nz,x\nd,y\na,x\n"))
    assert regrouped.catalog.items == [*run.catalog.items, "z"]
    assert counts_of(regrouped) == {"a": {"x": 1}, "d": {"y": 1}, "z": {"x": 1}}
    assert (regrouped.catalog.providers.ids, regrouped.stages[-1].name) == (["p1", "p2", "p3"], "regroup")
    interacted = prepare(providers=PROVIDERS, catalog="interacted")
    assert regroup(interacted, options_of(providers="item,land\nz,x\nd,y\na,x\n")).catalog.size == 4
    with pytest.raises(InputError, match="do not match"):
        regroup(run, options_of(providers="item,land\n1,x\n2,y\n"))


def test_regroup_keeps_unnamed_items_behind_the_catalog():
    run = read("user,item\nu,x\nu,a\nu,y\nu,b\n", providers=PROVIDERS)
    regrouped = regroup(run, options_of(providers="item,land\na,n\nb,s\ny,s\nz,n\n"))
    assert (regrouped.catalog.items, regrouped.catalog.size) == (list("abcdyzx"), 6)
    assert lists_of(regrouped) == lists_of(run)


def test_providers_without_groups_never_fall_back_to_popularity():
    providers = "item,provider\na,p1\nb,p2\nc,p3\nd,p3\ne,p4\n"
    lists, tables = "user,item\nu1,c\nu2,a\n", {"providers": providers, "train": RATINGS}
    result = measure(lists, **tables)
    assert (result.metrics["providers_shown"], result.metrics["delta_e"]) == (0.5, None)
    assert set(measure(lists, by="popularity", **tables).groups) == {"head", "tail"}
    with pytest.raises(OptionError, match="is about groups"):
        measure(lists, max_delta_e=0.1, **tables)
    run = provfair.train(prepare(providers=providers), backbone="popular")
    assert provfair.evaluate(run).by == ""
    with pytest.raises(OptionError, match="looks like groups"):
        provfair.rerank(run)
