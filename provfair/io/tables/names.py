"""What people call their columns, and whether a table's first rows hold such names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from statistics import mode
from typing import Literal

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import sample

Role = Literal[
    "user",
    "item",
    "provider",
    "request",
    "rating",
    "time",
    "score",
    "distance",
    "rank",
    "weight",
    "click",
    "revenue",
    "price",
    "changed",
    "pinned",
]

Row = Sequence[str]

_MOST_TITLE_ROWS = 30
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


class Match(IntEnum):
    """How strongly a column's name suggests a role. Levels are ordered, and only `NONE` is false."""

    NONE = 0
    WEAK = 1
    """A generic word that counts only if nothing matches better, such as `id` for the item."""
    PARTIAL = 2
    """The role's noun with other words, such as `movie_title` or `als_score`."""
    EXACT = 3
    """The role's noun, such as `movie` or `rank`."""
    ID = 4
    """The role's noun marked as an id, such as `movie_id`. Only `ID_ROLES` reach this level."""


_NOUNS: dict[Role, str] = {
    "user": "user uid usr customer client member visitor reader listener viewer reviewer buyer shopper "
    "subscriber learner student player",
    "item": "item iid movie film book isbn asin sku product article track song video game doc document docno "
    "news listing business venue poi course recipe podcast episode anime app offer recommendation rec",
    "provider": "provider director author artist seller creator producer publisher vendor supplier merchant "
    "brand studio owner host teacher instructor writer developer manufacturer maker shop channel uploader",
    "request": "request req impression slate",
    "rating": "rating star",
    "time": "time timestamp stamp tstamp ts date datetime unixtime epoch",
    "score": "score prediction pred predicted est estimate probability prob proba logit hat yhat",
    "distance": "distance dist dissimilarity",
    "rank": "rank ranking position pos slot",
    "weight": "impressions requests",
}
# These count only in a table that has none of the above.
_SECOND_CHOICES: dict[Role, str] = {
    "user": "query qid session request account person profile",
    "item": "id title content work album job post show place location resource entity",
    "provider": "",
    "request": "",
    "rating": "score relevance rel overall weight count play playcount label value",
    "time": "at on day when created",
    "score": "rating relevance similarity sim confidence affinity weight value",
    "distance": "",
    "rank": "order",
    "weight": "",
}
_ATTRIBUTES = "gender sex group country continent region nationality ethnicity genre category language name"
_NEVER_GROUPS = "id idx uuid name title url link note remark comment description"
# A `release_date` is not when a user came, and a `sales_rank` is no place in a list.
_DESCRIBES_ITEM = {
    *("release", "released", "publication", "published", "birth", "play", "watch", "dwell", "run"),
    *("avg", "average", "mean", "num", "total", "popularity", "sales", "critic", "imdb"),
}
# These may follow `score` or `rank`, as may a number.
_QUALIFIERS = {"raw", "norm", "normed", "normalized", "normalised", "scaled", "final", "adj", "adjusted", "v"}
_REPLACES = {"final", "adj", "adjusted", "new", "reranked", "rerank", "boosted"}
# These say that a rank is that of the list, and not some property of the item.
_OF_THE_LIST = {"rec", "recs", "reco", "recommendation", "recommended", "list", "slate", "result", "display"}
_OF_THE_LIST |= {"displayed", "shown", "served", "feed", "in", "index", "idx", "no", "number", *_REPLACES}
_TIME_UNITS = {"s", "sec", "secs", "seconds", "ms", "millis", "milliseconds", "us", "ns", "utc", "unix"}
_FEEDBACK = (
    "click clicked like liked purchase purchased buy bought converted conversion relevant positive hit"
)
_PREDICTED = {"pred", "predicted", "prediction", "est", "estimated", "expected"}
_NEVER_ORDERS = "year month hour age price cost duration length runtime page fold seed version"
_MAY_LAST = "view viewing read reading listen listening session visit stay elapsed response engagement screen"
# These roles take a whole name, and do not make a column familiar.
_WHOLE_NAMES: dict[Role, re.Pattern[str]] = {
    "click": re.compile(r"(is|has|was|n|num|total)?click(s|ed)?(count|flag)?"),
    "revenue": re.compile(r"revenue"),
    "price": re.compile(r"(?!)"),  # Most prices only describe the item, so this role has to be asked for.
    "changed": re.compile(r"changed"),
    "pinned": re.compile(r"pinned(position|pos|rank|slot)?|pin(position|pos|rank|slot)"),
}
_COUNTS = re.compile(
    r"n|(n|num|total|row|times)?(count|cnt|weight|freq|frequency|shown|shows|views|imps|rows)"
)
_EVENTS = "event evt action interaction activity behavior behaviour feedback engagement"
_KIND_OF_ROW = re.compile(r"(row|record|log|entry|message|hit|signal)?(type|kind)")
_LONGEST_NAME = 200
_ID_ENDINGS = ("id", "ids", "idx", "index", "key", "code", "no", "nr", "number", "uuid")
_NAME_ENDINGS = ("name", "names", "title")
ID_ROLES: tuple[Role, ...] = ("user", "item", "provider", "request")
# RecBole's types, and units in brackets.
_ANNOTATION = re.compile(r":(token|float)(_seq)?$|(?<=\S)\s*[(\[].*[)\]]$")
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_ROW_NUMBERS = re.compile(r"Unnamed: \d+|__index_level_\d+__|index")


@lru_cache(maxsize=1_024)
def words_of(name: str) -> list[str]:
    """
    >>> words_of("userId"), words_of("User-ID"), words_of("user_id:token")
    (['user', 'id'], ['user', 'id'], ['user', 'id'])
    """
    plain = _ANNOTATION.sub("", unicodedata.normalize("NFKC", name[:_LONGEST_NAME]).strip())
    return [word.lower() for word in _WORD.findall(plain)]


_LITERAL = re.compile(r"'(?:[^']|'')*'|\b\d[\d.]*")


def name_key(name: str) -> str:
    """A name without case, spaces and punctuation, for comparing it with others."""
    return "".join(words_of(name)) or name


def find_column(columns: Sequence[str], name: str) -> str | None:
    """The column of that name, or the only one that differs from it in case or punctuation alone.

    A field of a nested record goes by its own name, and also by its path.

    >>> find_column(["User-ID", "ordinal"], "user_id"), find_column(["ordinal"], "event.position.ordinal")
    ('User-ID', 'ordinal')
    """
    if name in columns:
        return name
    alike = [column for column in columns if name_key(column) == name_key(name)]
    alike = alike or [c for c in columns if c.endswith(f".{name}") or name.endswith(f".{c}")]
    return alike[0] if len(alike) == 1 else None


def name_match(name: str, role: Role) -> Match:
    """How strongly a column's name suggests this role.

    >>> [name_match(name, "item").name for name in ("movie_id", "movie", "movie_title", "id", "movie_year")]
    ['ID', 'EXACT', 'PARTIAL', 'WEAK', 'NONE']
    """
    words = words_of(name)
    if not words:
        return Match.NONE
    if role in _WHOLE_NAMES:
        return Match.EXACT if _WHOLE_NAMES[role].fullmatch("".join(words)) else Match.NONE
    is_weight = len(words) == 1 and words[0] in _NOUNS["weight"].split()
    if role == "weight" or is_weight:
        return Match.EXACT if role == "weight" and is_weight else Match.NONE
    if role not in ID_ROLES:
        return Match.NONE if _DESCRIBES_ITEM.intersection(words[:-1]) else _value_match(words, role)
    if len(words) == 1 and (glued := re.fullmatch(r"(.{3,})(id|name)", words[0])):
        words = list(glued.groups())
    stem, ending = words[:-1], words[-1]
    if ending in _ID_ENDINGS and _ends_in(stem, _NOUNS[role]):
        return Match.ID
    if role == "item" and words[1:2] == ["ids"] and _ends_in(words[:1], _NOUNS[role]):
        return Match.PARTIAL  # as `article_ids_inview`
    if _ends_in(words, _NOUNS[role]) or (stem == ["isbn"] and ending.isdigit() and role == "item"):
        return Match.EXACT
    if ending in _NAME_ENDINGS and _ends_in(stem, _NOUNS[role]):
        return Match.PARTIAL
    bare = stem if stem and ending in _ID_ENDINGS else words
    return Match.WEAK if len(bare) == 1 and _ends_in(bare, _SECOND_CHOICES[role]) else Match.NONE


def _value_match(words: list[str], role: Role) -> Match:
    if role == "time":
        words = [word for word in words if word not in _TIME_UNITS] or words
        if words == ["time", "stamp"] or words[0] == "date":
            return Match.EXACT if words == ["time", "stamp"] else Match.PARTIAL
    elif role == "rank":
        words = [word for word in words if word not in _OF_THE_LIST | _PREDICTED] or words
    elif role == "rating" and _is_feedback(words):
        return Match.WEAK
    elif role in ("score", "distance") and any(_ends_in([word], _NOUNS["distance"]) for word in words):
        is_score = not {"neg", "negative", "inv", "inverse"}.isdisjoint(words)
        ends_so = _is_variant(words, "distance") or _is_variant(words, "score")
        return Match.PARTIAL if ends_so and is_score == (role == "score") else Match.NONE
    if _ends_in(words, _NOUNS[role]):
        return Match.EXACT if len(words) == 1 else Match.PARTIAL
    if role in ("score", "rank") and _is_variant(words, role):
        return Match.PARTIAL
    if _ends_in(words, _SECOND_CHOICES[role]) and (len(words) == 1 or role == "time"):
        return Match.WEAK
    return Match.NONE


def _is_feedback(words: list[str]) -> bool:
    stem = [word for word in words if word not in ("is", "has", "was", "did", "flag", "label")]
    return len(stem) == 1 and _ends_in(stem, _FEEDBACK)


def is_feedback_flag(name: str) -> bool:
    """Whether a name suggests a flag of positive feedback, such as `is_click` or `purchased`."""
    return _is_feedback(words_of(name))


def names_events(name: str) -> Match:
    """How strongly a column's name suggests that it holds each row's event type.

    >>> [names_events(name).name for name in ("actionType", "type", "event_source", "n_events", "event_id")]
    ['EXACT', 'EXACT', 'WEAK', 'NONE', 'NONE']
    """
    words = words_of(name)
    is_measure = words[:1] in (["n"], ["num"]) or _ends_in(words, f"count value {_NEVER_ORDERS}")
    if is_measure or is_stamp(name):
        return Match.NONE
    stem = [word for word in words if word not in ("name", "type", "kind", "code", "id", "category")]
    if _ends_in(stem, _EVENTS) or _KIND_OF_ROW.fullmatch(name_key(name)):
        return Match.EXACT
    return Match.WEAK if any(_ends_in([word], _EVENTS) for word in words) else Match.NONE


def names_page(name: str) -> bool:
    """Whether a name suggests a page number, such as `page` or `results_page_no`."""
    return bool(re.search(r"page(number|num|no|nr|index|idx)?$", name_key(name)))


def describes_owner(name: str) -> bool:
    """Whether a name suggests a property of a user or an item, such as `user_segment` or `price`."""
    words = words_of(name)
    names_owner = any(
        name_match(word, role) >= Match.EXACT for word in words for role in ("user", "item", "provider")
    )
    return not names_events(name) and (names_owner or _ends_in(words, _ATTRIBUTES) or not could_time(name))


def is_position(name: str) -> bool:
    """Whether a rank of this name says where an item was shown, gaps included."""
    return name_match(name, "rank") is Match.EXACT and not {"position", "slot"}.isdisjoint(words_of(name))


def names_user(name: str) -> bool:
    """Whether a column surely holds users, unlike `client` and `is_member`."""
    return name_match(name, "user") is Match.ID or name_key(name) == "user"


def names_request(name: str) -> bool:
    """Whether a column surely holds requests, unlike `is_impression` and `slate_index`."""
    key = name_key(name)
    return key in ("request", "req", "slate") or (
        name_match(name, "request") is Match.ID and key.endswith(("id", "key"))
    )


def ends_like_id(name: str) -> bool:
    return _ends_in(words_of(name), "id uuid key")


def is_stamp(name: str) -> bool:
    """Whether a name suggests a value that differs in every log record, such as `logged_at` or `event_id`."""
    is_id = re.fullmatch(r"(event|impression|message|log|row)(id|uuid|key)|uuid|offset", name_key(name))
    return bool(name_match(name, "time") or is_id)


def may_count_impressions(name: str) -> bool:
    """Whether a name suggests a count of impressions, such as `n_impressions` or `views`."""
    key = name_key(name)
    return bool(_COUNTS.fullmatch(key) or re.search(r"(impression|request|view)(s|count|cnt)$", key))


def is_final_score(name: str) -> bool:
    """Whether a name suggests a score that replaced the original one, such as `final_score`."""
    return name_match(name, "score") >= Match.PARTIAL and not _REPLACES.isdisjoint(words_of(name))


def has_role(name: str) -> bool:
    return any(name_match(name, role) for role in _NOUNS)


def best_matches(names: Iterable[str], role: Role) -> list[str]:
    """The columns that could have a role. If there are several, the user has to choose."""
    matches = {name: name_match(name, role) for name in names}
    strongest = max(matches.values(), default=Match.NONE)
    best = [name for name, match in matches.items() if match and match is strongest]
    if strongest is not Match.ID:
        return best
    # `movie_id` outranks `movie` beside it, but not `isbn`.
    stems = {name_key(name).removesuffix(ending) for name in best for ending in (words_of(name)[-1], "id")}
    return [
        name
        for name, match in matches.items()
        if match is Match.ID or (match is Match.EXACT and name_key(name) not in stems)
    ]


def is_familiar(name: str) -> bool:
    """Whether a cell reads like the name of a column."""
    words = words_of(name)
    return Match.NONE < len(words) <= 3 and (has_role(name) or _ends_in(words, _ATTRIBUTES))


def is_plain_name(name: str) -> bool:
    """Whether a cell is a familiar column name, rather than a title that ends in such a word.

    >>> [is_plain_name(name) for name in ("Movie Title", "als_score", "Scary Movie")]
    [True, True, False]
    """
    known = " ".join([*_NOUNS.values(), *_SECOND_CHOICES.values(), _FEEDBACK, _ATTRIBUTES, *_ID_ENDINGS])
    words = words_of(name)
    return is_familiar(name) and (
        " " not in name or words[-1] == "id" or all(_ends_in([word], known) for word in words)
    )


def could_order(name: str) -> bool:
    """Whether a numeric column's name allows it to be a score or a rank."""
    return could_time(name) and not (
        name_match(name, "time") is Match.EXACT or may_be_duration(name) or is_feedback_flag(name)
    )


def may_number_slots(name: str) -> bool:
    """Whether a name could be a position as well as an id, such as `tile_index` or `card_no`."""
    is_known = is_row_numbers(name) or any(
        name_match(name, role) >= Match.PARTIAL for role in ("user", "provider", "request")
    )
    return not is_known and _ends_in(words_of(name), "index idx no nr number")


def could_time(name: str) -> bool:
    """Whether a column's name marks it neither as an id nor as a property of the item."""
    words = words_of(name)
    describes = _DESCRIBES_ITEM.intersection(words) or _ends_in(words, _NEVER_ORDERS)
    is_id = _ends_in(words, " ".join([_NEVER_GROUPS, *_ID_ENDINGS])) or is_row_numbers(name)
    return not (describes or is_id or (len(words) == 1 and any(name_match(name, role) for role in ID_ROLES)))


def may_be_duration(name: str) -> bool:
    """Whether a name could be a duration as well as a timestamp, such as `view_time`."""
    words = words_of(name)
    return words[-1:] == ["time"] and _ends_in(words[:-1], _MAY_LAST)


def is_row_numbers(name: str) -> bool:
    return bool(_ROW_NUMBERS.fullmatch(name))


def is_identifier(name: str) -> bool:
    """Whether a column names or describes single things, so that nobody would mean it as the groups."""
    words = words_of(name)
    return is_row_numbers(name) or _ends_in(words, _NEVER_GROUPS) or name_match(name, "item") >= Match.PARTIAL


def _is_variant(words: list[str], role: Role) -> bool:
    """Whether a name is a variant of the role's, as `als_score_v2` and `predicted_rating` are of `score`."""
    stem = [word for word in words if word not in _QUALIFIERS and not word.isdigit()]
    is_predicted = role == "score" and not _PREDICTED.isdisjoint(stem)
    return _ends_in(stem, _NOUNS[role]) or (is_predicted and _ends_in(stem, _SECOND_CHOICES[role]))


def _ends_in(words: list[str], nouns: str) -> bool:
    return bool(words) and not {words[-1], words[-1].removesuffix("s")}.isdisjoint(nouns.split())


def without_ids(condition: str, id_columns: Iterable[str] = ()) -> str:
    """A `--where` condition that is safe to share: its values are hidden if it tests users or requests.

    >>> without_ids("user_id <> 'ann@example.com'"), without_ids("market = 'de'")
    ('user_id <> …', "market = 'de'")
    """
    words = re.findall(r"\w+", hidden := _LITERAL.sub("…", condition))
    is_chosen = any(re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", condition) for name in id_columns)
    return (
        hidden if is_chosen or any(names_user(word) or names_request(word) for word in words) else condition
    )


def used_width(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def is_total(row: Sequence[str | None]) -> bool:
    """Whether a last row is a spreadsheet's sums."""
    label, *sums = filter(None, row)
    return bool(sums and _TOTAL.fullmatch(label)) and all(map(_NUMBER.fullmatch, sums))


@dataclass(frozen=True)
class Head:
    """A file's first rows and their lines. `asked_for` are the keys of the names that options mention."""

    name: str
    lines: Sequence[int]
    rows: Sequence[Row]
    asked_for: Collection[str] = ()

    def start(self, header: str) -> tuple[int, bool]:
        """The first row of the table proper, below any title, and whether it is a header.

        >>> Head("a.csv", [1, 2, 3], [["Ratings, May"], ["userId", "movieId"], ["1", "31"]]).start("auto")
        (1, True)
        >>> Head("a.csv", [1, 2], [["u1", "i31"], ["u1", "i7"]]).start("auto")
        (0, False)
        """
        # Without a header nothing marks `Alien,,` as a title, so only rows that lack cells are passed over.
        unheaded = self._first_wide(filled=1), False
        if header == "no":
            return unheaded
        names = [self._count_names(place) for place in range(min(len(self.rows), _MOST_TITLE_ROWS))]
        full = next((place for place, row in enumerate(self.rows) if self._is_full(row)), len(names))
        if (most := max(names[: full + 1])) >= 2:
            return names.index(most), True
        if self._width == 1:  # A title above a single column may hold the separator.
            below = next(place for place, row in enumerate(self.rows) if used_width(row) == 1)
            titles = self.rows[:below]
            if (
                titles
                and name_match(self.rows[below][0], "item") >= Match.EXACT
                and not any(map(self._begins_as_data, titles))
            ):
                return below, True
        first = self._first_wide(filled=2)
        if header == "yes":
            return first, True
        if max(names) >= 2:
            raise self._unclear(names.index(max(names)), "If it is the header, remove the lines above it")
        if (headed := self._is_header(first)) is None:
            raise self._unclear(first, f"If it is the header, give {option('header', 'yes')}")
        return (first, True) if headed else unheaded

    @cached_property
    def _width(self) -> int:
        return mode(map(used_width, reversed(self.rows)))

    @cached_property
    def _filled(self) -> int:
        return mode(sum(map(bool, row)) for row in reversed(self.rows))

    def _begins_as_data(self, row: Row) -> bool:
        rows = self.rows
        return _are_alike(row[0], rows[-2 if len(rows) > 1 and is_total(rows[-1]) else -1][0])

    def _is_full(self, row: Row) -> bool:
        """Whether a row fills the table's width as the others do, and so is no title."""
        is_filled = used_width(row) == self._width and sum(map(bool, row)) >= max(self._filled, 2)
        return is_filled or self._begins_as_data(row)

    def _first_wide(self, filled: int) -> int:
        """The first row that is as wide as the table, or that begins like data.

        A short row that begins like data is not a title. It is kept, so that the error can name its line.
        """
        for place, row in enumerate(self.rows):
            is_wide = len(row) >= self._width and sum(map(bool, row)) >= min(filled, self._width)
            if is_wide or self._begins_as_data(row):
                return place
        return 0

    def _columns_below(self, place: int) -> list[tuple[str, list[str]]]:
        """Each filled cell of a row, with those below it. Files joined end to end repeat their header."""
        row = self.rows[place]
        below = [other for other in self.rows[place + 1 :] if other != row]
        return [
            (cell, [other[column] for other in below if column < len(other) and other[column]])
            for column, cell in enumerate(row)
            if cell
        ]

    def _count_names(self, place: int) -> int:
        row = self.rows[place]
        if self._begins_as_data(row):
            return 0
        words = (cell for cell in row if cell and not _NUMBER.fullmatch(cell))
        named = {cell for cell in words if name_key(cell) in self.asked_for or is_plain_name(cell)}
        names = len(named) and sum(
            cell in named and cell not in cells_below for cell, cells_below in self._columns_below(place)
        )
        # One familiar word beside a number is a film called "Time", unless it heads ids, as in `item,1,2`.
        heads_ids = max(name_match(row[0], "item"), name_match(row[0], "user")) >= Match.EXACT
        is_doubtful = names == 1 and any(map(_NUMBER.fullmatch, row)) and not heads_ids
        return 0 if is_doubtful else names

    def _is_header(self, place: int) -> bool | None:
        """Whether this row is a header, or None if that is unclear."""
        row, columns = self.rows[place], self._columns_below(place)
        # A label may be its column's name too, as `local` is, but no id is called `item` or `movie_id`.
        for cell, below in columns:
            is_sure = (
                name_key(cell) in ("item", "user")
                or max(name_match(cell, "item"), name_match(cell, "user")) is Match.ID
            )
            if is_sure and cell not in below:
                return True
        if self._begins_as_data(row) or any(c in below and not _NUMBER.fullmatch(c) for c, below in columns):
            return False
        if self._count_names(place):
            return True
        if any(map(_NUMBER.fullmatch, row)):
            return False
        if any(below and not _has_digit(cell) and all(map(_has_digit, below)) for cell, below in columns):
            return True
        if any(_are_alike(cell, other) for cell, below in columns for other in below):
            return False
        # A word that stands once, above values that repeat, may be their name or a rare one of them.
        if any(is_familiar(cell) or len(set(below)) < len(below) for cell, below in columns):
            return None
        return False

    def _unclear(self, place: int, remedy: str) -> InputError:
        return InputError(
            f"{self.name}, line {self.lines[place]}: {sample(self.rows[place])} could be a header or data. "
            f"{remedy}; if it is data, give {option('header', 'no')}. {option('header')} holds for every "
            "text table, so where they differ, start this one with a header such as item,gender or "
            "user,item."
        )


def _has_digit(cell: str) -> bool:
    return "9" in _shape(cell)


def _are_alike(cell: str, other: str) -> bool:
    """Whether two cells are ids of the same pattern, such as u1 and u27."""
    return _has_digit(cell) and _shape(cell) == _shape(other)


def _shape(cell: str) -> str:
    """
    >>> _shape("user_17"), _shape("-0.25")
    ('a_9', '9')
    """
    return "9" if _NUMBER.fullmatch(cell) else re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", cell[:100]))
