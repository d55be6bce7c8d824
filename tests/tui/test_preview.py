import pytest

from provfair_cli.tui.preview import Previewer, corrected


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("text", "kind", "roles"),
    [
        ("1::10::5::978300760\n1::11::3::978302109\n", "interactions", "user item rating time"),
        ("userId,movieId,rating\n1,10,4.5\n1,11,3.3\n", "interactions", "user item rating"),
        ("user,item,score\n1,10,5\n1,11,3\n", "interactions", "user item rating"),
        ("item,user,score\n10,1,0.31\n11,1,0.27\n", "lists", "item user score"),
        ("user;item;rank\n1;10;1\n1;11;2\n", "lists", "user item rank"),
        ("customer_id,prediction\n1,13 14 11\n2,15 12\n", "lists", "user item rank"),
        ("1,13|14|11\n2,15|12\n", "lists", "user item rank"),
        ("user,rec_1,rec_2\n1,13,14\n2,15,12\n", "lists", "user item rank"),
        ("1\t10\t0.31\n1\t11\t0.27\n", "lists", "user item score"),
        ("time,item,position,click\n2026-03-01,a,1,0\n2026-03-02,a,1,1\n", "lists", "- item rank click"),
    ],
)
def test_kind_and_roles(saved, text, kind, roles):
    previewer, path = Previewer(), saved("table", text)
    assert previewer.kind_of(path, {}) == kind
    (preview,) = previewer.previews(path, kind, {})
    assert [preview.roles.get(column, "-") for column in preview.columns] == roles.split()
    assert (preview.size, preview.problem) == (2, None)


def test_scores_are_reranked_if_some_user_has_more_than_a_list_of_them(saved, monkeypatch):
    monkeypatch.setattr("provfair_cli.tui.preview._ROWS_CHECKED", 6)
    rows = [f"u{user},i{item},{1 / (item + user + 2)}" for item in range(11) for user in range(3)]
    assert Previewer().kind_of(saved("all", "\n".join(["user,item,score", *rows])), {}) == "scores"
    assert Previewer().kind_of(saved("ten", "\n".join(["user,item,score", *rows[:30]])), {}) == "lists"


def test_a_column_that_is_not_recognised_can_be_chosen(saved):
    previewer, path = Previewer(), saved("table", "who,item,stars\nann,a,5\nbob,b,4\n")
    (preview,) = previewer.previews(path, "interactions", {})
    assert "no column for the user" in str(preview.problem)
    assert preview.roles == {"item": "item", "stars": "rating"}

    options = corrected(corrected({}, "interactions", "rating", "who"), "interactions", "user", "who")
    options = corrected(options, "interactions", "rating", None)
    (preview,) = previewer.previews(path, "interactions", options)
    assert (preview.roles, preview.problem) == ({"who": "user", "item": "item"}, None)


def test_a_trec_run_is_shown_as_it_is(saved):
    path = saved("run", "q1 Q0 d1 1 0.9 mine\nq2 Q0 d2 1 0.8 mine\n")
    (preview,) = Previewer().previews(path, "scores", {})
    assert (preview.rows[0], preview.problem) == (["q1", "Q0", "d1", "1", "0.9", "mine"], None)


def test_side_tables(saved):
    previewer, path = Previewer(), saved("table", "user,item\n1,a\n")
    options = {"providers": saved("links", "item,author_id\na,7\n")}
    assert previewer.previews(path, "interactions", options)[1].roles == {
        "item": "item",
        "author_id": "provider",
    }
    options["attributes"] = saved("authors", "author_id,gender,country\n7,female,PT\n")
    assert "Several columns" in str(previewer.previews(path, "interactions", options)[2].problem)
    *_, authors = previewer.previews(
        path, "interactions", corrected(options, "attributes", "groups", "country")
    )
    assert authors.roles == {"author_id": "provider", "country": "groups"}


def test_a_file_that_is_no_table_is_a_problem(saved):
    (preview,) = Previewer().previews(saved("paper", "%PDF-1.7"), "interactions", {})
    assert "is a PDF" in str(preview.problem)
