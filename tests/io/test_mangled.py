"""Seeded properties: any table that is saved soundly reads right, and no damage raises a foreign error."""

import csv
import io
import os
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from provfair.core.errors import ProvfairError
from tests.io.files import PROVIDERS, counts_of, prepare, read, rows

many = settings(max_examples=int(os.environ.get("PROVFAIR_EXAMPLES", 60)))

IDS = st.sampled_from(
    [
        "7",
        "007",
        "1e5",
        "NA",
        "a b",
        "x,y",
        "x;y",
        "é",
        "12:30",
        "o'k",
        'q"q',
        "two\nlines",
        "A Tale of Two",
        "a|b",
    ]
)
SCORES = st.sampled_from([0.5, -1.25, 3.0, 12.75, 1e-07, 1234.5])
PIECES = st.sampled_from(
    [
        *(bytes([byte]) for byte in b',;\t|: "\n\r\0\xff-.0e{['),
        b"",
        b"::",
        b"nan",
        b"item",
        b"NA",
        b"\xef\xbb\xbf",
    ]
)
DAMAGE = st.lists(st.tuples(st.integers(0, 150), st.integers(0, 9), PIECES), min_size=1, max_size=4)


def damaged(table, damage):
    content = table.encode()
    for start, length, piece in damage:
        start %= len(content) + 1
        content = content[:start] + piece + content[start + length :]
    return content


@many
@given(
    scores=st.dictionaries(st.tuples(IDS, IDS), SCORES, min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], [["Scores of May, 2024: all users"], []]]),
    mark=st.sampled_from(".,"),
)
def test_a_table_saved_in_any_way_reads_right(scores, separator, quoting, line_end, encoding, title, mark):
    text = io.StringIO()
    body = [[user, item, str(score).replace(".", mark)] for (user, item), score in scores.items()]
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerows([*title, ["user", "item", "score"], *body])
    run = read(text.getvalue().encode(encoding))
    assert {(user, item): score for user, item, _, score in rows(run, "candidates")} == scores


@many
@given(
    table=st.sampled_from(
        [
            'user,item,rank,score\nu,a,1,0.5\nu,"b",2,0.25\nv,c,1,3\n',
            "1 a 0.5\n1 b 0.25\n2 c 3\n",
            '{"user": 1, "items": ["a", "b"], "scores": [2, 1]}\n'
            '{"user": 2, "items": ["c"], "scores": [1]}\n',
        ]
    ),
    damage=DAMAGE,
)
def test_damaged_lists_are_sound_or_refused(table, damage):
    with suppress(ProvfairError):
        slots = rows(read(damaged(table, damage)), "candidates")
        assert len({slot[:2] for slot in slots}) == len(slots) > 0


@many
@given(
    table=st.sampled_from(
        [
            "user;item;rating;time\nu;a;4,5;31.12.2024 10:00\n"
            "u;b;3;2024-01-05T10:00:00+01:00\nv;c;1;1 Feb 2024\n",
            "1::a::5::978300760\n1::b::3::978302109\n2::c::3::978301968\n",
        ]
    ),
    damage=DAMAGE,
)
def test_damaged_ratings_are_sound_or_refused(table, damage):
    with suppress(ProvfairError):
        run = prepare(damaged(table, damage), ratios="50,0,50")
        assert len(run.train) > 0
        assert not set(rows(run, "train")) & set(rows(run, "test"))


@many
@given(
    way=st.sampled_from(
        [
            ("providers", PROVIDERS + "e,p1|p2,female|male\n", {}),
            ("providers", "a,x\nb,y|x\nc,y\nd,\n", {}),
            ("providers", "item,f,m\na,1,0\nb,0.5,0.5\nc,,\nd,0,1\n", {"by": "f,m"}),
            ("attributes", "provider,sex\np1,f\np2,m\np3,m\n", {"providers": PROVIDERS}),
        ]
    ),
    damage=DAMAGE,
)
def test_damaged_groups_are_sound_or_refused(way, damage):
    name, table, options = way
    with suppress(ProvfairError):
        run = prepare(**{name: damaged(table, damage)}, **options)
        assert len({group for counts in counts_of(run).values() for group in counts}) == len(run.groups()) > 1
