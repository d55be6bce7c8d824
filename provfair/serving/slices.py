"""The slice and the target of a request, and the prices of one attribute in each slice.

A slice that has had `RARE_BELOW` requests stands on its own price. Until then, its price is added to that of
the slice above it, from `a+b` to `a` to all traffic, and its lists steer that one too. So a new slice starts
from what is known, and one that cannot reach its target does not move the others.
"""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_LIVE_SLICE_SHARES, MAX_LIVE_SLICES
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.arrays import Bools, Floats
from provfair.data.constraints import Slack
from provfair.data.fields import LARGEST, Document, Stored, refuse
from provfair.data.groups import named_group
from provfair.data.slices import RARE_BELOW, Slice, column_key, columns_of, value_key
from provfair.data.target import FAR_BELOW, Shares, SliceTargets
from provfair.serving.catalog import Attribute
from provfair.serving.request import key_of
from provfair.serving.steering import (
    GUARD_STEP,
    HORIZON,
    MAX_ASINH_PRICE,
    Setting,
    Tally,
    Terms,
    step_for,
    within,
)

CANDIDATES: Literal["candidates"] = "candidates"

_BETWEEN = "\x1e"
_LONGEST_VALUE = 100
"""A longer value is cut, and ends in its hash, so that a slice's memory is bounded."""
_ROUNDING = 1e-6
_SLICES_NAMED = 8

_STEP, _PRIOR_REQUESTS = 0.08, 4
"""The step is that of all traffic, with the slice's own requests as its horizon."""
_RESPONSE = 2.0
"""About how far a share moves with its price, in its variance. No step goes past Newton's for that."""
_URGENCY = 0.5
"""A shortfall is repaid within the horizon, and raises the price by this many steps at once."""
_MOST_OWED = 0.12
"""A slice is owed at most this part of what it is due within its horizon, and one slot."""
_SURPRISE, _RESTART = 4, 0.25
"""A miss of so many standard deviations cuts the horizon to this part, so that a price follows a jump."""
_GRACE = 0.5
"""A group is owed at most the exposure of so many lists while it has no candidate."""
_PART_WAITING, _FEWEST_WAITING = 0.25, 3
"""A slice's lists are counted before their batch ends if they are this part of its horizon, and so many."""
_FITTED_REQUESTS = 200
"""The horizon of a fitted price, which is short enough for live traffic to correct it soon."""
_FEWEST_KEPT = 1_000
"""A slice whose lists are still to be counted must not be the least recently used."""


class Slicer:
    """Checks a request's `slice` and `target`. `cuts` are the columns of each way of slicing the traffic."""

    def __init__(self, cuts: Sequence[Sequence[str]], attributes: Mapping[str, Attribute]) -> None:
        self.cuts, self._attributes = [list(columns) for columns in cuts], attributes
        self._names = columns_of(cuts)
        self._cuts = [[(name, column_key(name)) for name in columns] for columns in cuts]

    def terms(self, values: Any, target: Any) -> Terms:
        """A policy without slices holds each distinct target as if it were one."""
        targets = None if target is None else self._targets(target)
        if not self._names:
            if values is not None:
                raise InputError(
                    f"The policy has no slices. Fit it with {option('slice')}, or leave out `slice`."
                )
            return Terms({}, [[f"target={_shortened(str(targets))}"]], targets)
        keyed, chains = {}, []
        for columns in self._cuts:
            chain = list[str]()
            for name, key in columns:
                value = values.get(name) if type(values) is dict else None
                keyed[key] = text = value_key(value if type(value) is str else _text(values, name, key))
                if not text:
                    raise InputError(
                        f"The policy holds its targets by {sample(self._names)}, so a request needs its "
                        f"`slice`, as in {dict.fromkeys(self._names, '…')}."
                    )
                part = f"{name}={text if len(text) <= _LONGEST_VALUE else _shortened(text)}"
                chain = [f"{chain[0]}{_BETWEEN}{part}", *chain] if chain else [part]
            chains.append(chain)
        return Terms(keyed, chains, targets)

    @staticmethod
    def name_of(values: Slice) -> str:
        """A slice's name in a chain."""
        return Slicer([list(values)], {}).terms(values, None).chains[0][0]

    def _targets(self, target: Any) -> Literal["candidates"] | dict[str, dict[int, float]]:
        if isinstance(target, str) and target == CANDIDATES:
            return CANDIDATES
        if not (isinstance(target, Mapping) and target and self._attributes):
            raise InputError(
                "`target` takes 'candidates', or shares by group as in {'female': 0.1}, and needs a "
                "policy that holds groups to targets."
            )
        targets: dict[str, dict[int, float]] = {}
        for label, share in target.items():
            if not isinstance(share, Real) or isinstance(share, bool) or not 0 <= float(share) <= 1:
                raise InputError(
                    f"`target` gives {quoted(label)} the share {quoted(share)}. Give one from 0 to 1."
                )
            name, group = self._group(str(label))
            targets.setdefault(name, {})[group] = float(share)
        for name, shares in targets.items():
            total, has_all = sum(shares.values()), len(shares) == len(self._attributes[name].groups)
            if total > 1 + _ROUNDING or (has_all and total < 1 - _ROUNDING):
                raise InputError(
                    f"The shares in `target` add up to {total:g}. Make them add up to 1, or to less and "
                    "leave out the groups that share the rest."
                )
        return targets

    def _group(self, label: str) -> tuple[str, int]:
        found = [
            (name, g) for name, labels in self._attributes.items() if (g := labels.find(label)) is not None
        ]
        if len(found) == 1:
            return found[0]
        try:
            ((name, label),) = named_group(
                label, {n: a.groups for n, a in self._attributes.items()}, "target"
            ).items()
        except OptionError as error:
            raise InputError(error.message) from None
        return name, self._attributes[name].groups.index(label)


def _text(values: object, column: str, key: str) -> str:
    """A request's value for a column, however that is spelled. It is empty if there is none."""
    given = values if isinstance(values, dict | Mapping) else {}
    value = (
        given[column]
        if column in given
        else next((given[name] for name in given if column_key(str(name)) == key), None)
    )
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    if not isinstance(value, str | Real):
        raise InputError(f"A value in `slice` must be text or a number, not {quoted(value)}.")
    return str(value) if isinstance(value, bool | float) else key_of(value)


def _shortened(value: str) -> str:
    if len(value) <= _LONGEST_VALUE:
        return value
    digest = hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()
    return f"{value[: _LONGEST_VALUE - 17]}…{digest[:16]}"


class Counted(NamedTuple):
    """Some served lists. Each has an entry, or a row with a number for each group.

    Attributes:
        gains: the exposure that labelled items have, beyond what they had without prices.
        offered: gives each group's part of the candidates.
        shares, low, high: the target and its bounds.
    """

    weights: Floats
    paces: Floats
    exposure: Floats
    gains: Floats
    offered: Callable[[], Floats]
    shares: Floats
    low: Floats
    high: Floats


_Prices = Annotated[Floats, Stored(-MAX_ASINH_PRICE, MAX_ASINH_PRICE)]
_Sums = Annotated[Floats, Stored(-LARGEST)]
_PER_GROUP = ("asinh_prices", "shortfall", "unsupplied", "aims", "delivered", "least", "most")
_NONE = partial(np.empty, 0)
_PER_SLICE = ("guard", "horizon", "steered")


@dataclass(eq=False)
class SlicesRecord:
    """The `names` of the slices, least recently used first, with a number for each, or for each of its
    groups.

    Attributes:
        only: the one group that is held, if any.
        shortfall: the exposure that each group is owed.
        unsupplied: the exposure that it has been due since it last had a candidate.
        aims: its target in the latest requests.
        delivered, least, most: its exposure, and the bounds on that.
        guard: the asinh price that keeps the exposure on labelled items.
        horizon: the requests that its step is for. `steered` are all that moved its prices.
    """

    targets: SliceTargets = field(default_factory=lambda: SliceTargets(np.empty(0, np.intp)))
    slack: Slack = Slack()  # noqa: RUF009
    only: int | None = None
    names: list[str] = field(default_factory=list)
    asinh_prices: _Prices = field(default_factory=_NONE)
    shortfall: _Sums = field(default_factory=_NONE)
    unsupplied: Floats = field(default_factory=_NONE)
    aims: Annotated[Floats, Stored(high=1)] = field(default_factory=_NONE)
    delivered: _Sums = field(default_factory=_NONE)
    least: _Sums = field(default_factory=_NONE)
    most: _Sums = field(default_factory=_NONE)
    guard: Annotated[Floats, Stored(high=MAX_ASINH_PRICE)] = field(default_factory=_NONE)
    horizon: Annotated[Floats, Stored(high=HORIZON)] = field(default_factory=_NONE)
    steered: Floats = field(default_factory=_NONE)
    requests: Floats = field(default_factory=_NONE)


class SlicePrices:
    """The state of a `SlicesRecord`, in one table with a row for each slice.

    Its `boosts` are each group's, and then a 0 for unlabelled items.
    """

    def __init__(self, record: SlicesRecord, n_groups: int, setting: Setting) -> None:
        self.targets, self.slack, self.only, self._setting = (
            record.targets,
            record.slack,
            record.only,
            setting,
        )
        self._rows = OrderedDict(zip(record.names, range(n := len(record.names)), strict=True))
        if len(self._rows) < n or n > MAX_LIVE_SLICES:
            refuse("slices.names", f"at most {MAX_LIVE_SLICES:,} distinct texts")
        if max(record.only or 0, record.targets.named.max(initial=0)) >= n_groups:
            refuse("slices.only and slices.targets.named", "numbers of groups")
        self._allocate(n, n_groups, {})
        for name in (*_PER_SLICE, *_PER_GROUP, "requests"):
            if len(values := getattr(record, name)) != self._state[name].size:
                refuse(f"slices.{name}", f"a list of {self._state[name].size} numbers")
            self._state[name][:] = values.reshape(self._state[name].shape)
        self._price(self._state)
        self._entered, self._part = list[int](), 0.0
        self._waiting: dict[int, int] = {}
        self._queue: list[tuple[list[int], float]] = []

    def _allocate(self, n_rows: int, n_groups: int, earlier: Mapping[str, Floats]) -> None:
        widths = {
            **dict.fromkeys(_PER_SLICE, 1),
            "boosts": n_groups + 1,
            **dict.fromkeys(_PER_GROUP, n_groups),
            "requests": 1,
        }
        ends = np.cumsum(list(widths.values())).tolist()
        self._columns = {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}
        self._table = np.zeros((n_rows, ends[-1]))
        self._state = self._named(self._table)
        self._boosts, self._steered = self._state["boosts"], self._state["steered"]
        self._n_groups, self.limit = (
            n_groups,
            min(MAX_LIVE_SLICES, max(MAX_LIVE_SLICE_SHARES // n_groups, _FEWEST_KEPT)),
        )
        for name, values in earlier.items():
            self._state[name][: len(values), : values.shape[1]] = values

    def _named(self, table: Floats) -> dict[str, Floats]:
        return {name: table[:, columns] for name, columns in self._columns.items()}

    def record(self) -> SlicesRecord:
        state = self._named(self._table[list(self._rows.values())])
        arrays = {name: state[name].ravel() for name in (*_PER_SLICE, *_PER_GROUP, "requests")}
        return SlicesRecord(self.targets, self.slack, self.only, list(self._rows), **arrays)

    @property
    def is_used(self) -> bool:
        return bool(self._rows)

    def add_groups(self, extra: int) -> None:
        self._allocate(len(self._table), self._n_groups + extra, self._state)

    def start_at(self, name: str, asinh_prices: Floats, guard: float, aims: Floats) -> None:
        """Give a slice the prices that it was fitted with."""
        row = self._rows[name] if name in self._rows else self._add(name)
        state = self._named(self._table[row : row + 1])
        state["asinh_prices"][:], state["guard"][:], state["aims"][:] = asinh_prices, guard, aims
        state["horizon"][:], state["steered"][:] = _FITTED_REQUESTS, RARE_BELOW
        self._price(state)

    def enter(self, chains: Sequence[Sequence[str]], of_all_traffic: Floats) -> Floats:
        """Each group's boost for a request. Its slices are now the most recently used."""
        rows, n_from_all, total = [], 0, None
        for chain in chains:
            for name in chain:
                if (row := self._rows.get(name)) is None:
                    rows.append(self._add(name))
                    continue
                self._rows.move_to_end(name)
                rows.append(row)
                total = self._boosts[row] if total is None else total + self._boosts[row]
                if self._steered.item(row) >= RARE_BELOW:
                    break
            else:
                n_from_all += 1
        self._entered, self._part = rows, n_from_all / len(chains)
        if self._part:
            above = of_all_traffic if self._part == 1 else of_all_traffic * self._part
            total = above if total is None else total + above
        return total  # type: ignore[return-value]

    def _add(self, name: str) -> int:
        """A new slice may take the row of the least recently used."""
        if (row := len(self._rows)) >= self.limit:
            _, row = self._rows.popitem(last=False)
            self._table[row] = 0
        elif row == len(self._table):
            self._allocate(min(2 * row + 1, self.limit), self._n_groups, self._state)
        self._rows[name] = row
        return row

    def queue(self, steers: bool) -> bool:
        """Note the list of the request that entered last. Returns whether it is time to count them."""
        self._queue.append((self._entered, self._part))
        is_due, waiting = False, self._waiting
        for row in self._entered:
            waiting[row] = n = waiting.get(row, 0) + 1
            if n >= _FEWEST_WAITING and n >= self._state["horizon"].item(row) * _PART_WAITING:
                is_due = steers
        return is_due or 2 * len(waiting) > self.limit

    def bounds(
        self, terms: Sequence[Terms], attribute: str, default: Floats, offered: Callable[[], Floats]
    ) -> tuple[Floats, Floats, Floats]:
        """Each list's target, and its lowest and highest shares. `offered` gives its groups' candidates."""
        asking = [(place, request.targets) for place, request in enumerate(terms) if request.targets]
        are_alike = not (asking or self.targets.columns)
        weights, low, high = self.targets.terms(
            [{}] if are_alike else [request.keyed for request in terms], default
        )
        if places := [place for place, targets in asking if targets == CANDIDATES]:
            weights[places], low[places], high[places] = offered()[places], np.nan, np.nan
        for place, targets in asking:
            if isinstance(targets, dict) and (shares := targets.get(attribute)):
                low[place] = high[place] = [shares.get(group, np.nan) for group in range(len(default))]
        target = Shares.of(weights, low, high)
        low, high = self.slack.bounds(target, self.only)
        return target.shares, within(low, -1, 2), within(high, -1, 2)

    def count(self, terms: Sequence[Terms], lists: Counted, of_all_traffic: Floats) -> Floats:
        """Add the queued lists to their slices, and move those prices. Returns each one's part in all
        traffic."""
        (entered, parts), rows = zip(*self._queue, strict=True), list(self._waiting)
        self._queue, self._waiting = [], {}
        numbers = dict(zip(rows, range(len(rows)), strict=True))
        places = np.arange(len(terms)).repeat(list(map(len, entered)))
        owners = np.array([numbers[row] for of_list in entered for row in of_list])

        def summed(*columns: Floats | Bools) -> Floats:
            """From columns with a row for each list, those with a row for each slice."""
            values = np.column_stack(columns).take(places, axis=0)
            cells = np.add.outer(owners * values.shape[1], np.arange(values.shape[1]))
            return np.bincount(cells.ravel(), values.ravel()).reshape(len(rows), -1)  # type: ignore[return-value]

        state, labelled = self._named(table := self._table[rows]), lists.exposure.sum(axis=1, keepdims=True)
        amounts, paces = np.hstack([lists.exposure, lists.low * labelled, lists.high * labelled]), lists.paces
        # These columns stand side by side in the table.
        table[:, self._columns["delivered"].start :] += summed(
            amounts * lists.weights[:, None], np.ones(len(paces))
        )
        was_rare = state["steered"] < RARE_BELOW
        if paces.any():
            paced = np.hstack([amounts, lists.shares * labelled]) * paces[:, None]
            sums = summed(paced, paces > 0, paces, paces * paces, paces * lists.gains)
            self._step(state, sums, lambda: summed(lists.offered()))
        self._table[rows] = table
        for number in np.flatnonzero(was_rare & (state["steered"] >= RARE_BELOW)).tolist():
            self._take_over(rows[number], terms[places[owners == number][0]].chains, of_all_traffic)
        return np.array(parts)

    def _step(self, state: Mapping[str, Floats], sums: Floats, offered: Callable[[], Floats]) -> None:
        """`sums` has a row for each slice, as `count` lays it out."""
        slot, ceiling, horizon = self._setting.slot, self._setting.scale.ceiling, state["horizon"]
        exposure, low, high, due = sums[:, :-4].reshape(len(sums), 4, -1).swapaxes(0, 1)
        n_lists, paces, squared_paces, gains = sums[:, -4:].T[..., None]
        state["steered"][:] += n_lists
        labelled = np.maximum(exposure.sum(axis=1, keepdims=True), _ROUNDING)
        aims = state["aims"][:] = np.where(labelled > _ROUNDING, within(due / labelled, 0, 1), state["aims"])

        # What was listed was on offer, which mostly spares a look at all the candidates.
        unsupplied = (state["unsupplied"] + np.maximum(low, 0)) * (exposure <= 0)
        if unsupplied.max() > _GRACE:
            unsupplied *= offered() <= 0
            excused = np.maximum(unsupplied - _GRACE, 0)
            exposure = excused + exposure * (1 - excused.sum(axis=1, keepdims=True) / labelled)
        state["unsupplied"][:] = np.minimum(unsupplied, _GRACE)

        variance, missed = aims * (1 - aims), np.abs(within(exposure, low, high) - exposure)
        noise = _SURPRISE * np.sqrt(variance * slot * squared_paces) + self._setting.top_slot
        shortened = np.minimum(horizon, np.maximum(horizon * _RESTART, RARE_BELOW))
        longer = np.minimum(horizon + paces, HORIZON)
        horizon[:] = np.where((missed > noise).any(axis=1, keepdims=True), shortened, longer)

        steps = step_for(aims, slot, _STEP, horizon + _PRIOR_REQUESTS)
        steps /= 1 + steps * labelled * variance * _RESPONSE
        prices, shortfall = state["asinh_prices"], state["shortfall"]
        repaid = shortfall * (labelled / (horizon + _PRIOR_REQUESTS))
        moved = prices + steps * (repaid - exposure)
        moved = np.maximum(moved + steps * low, np.minimum(moved + steps * high, 0))
        most_owed = _MOST_OWED * horizon * variance + slot
        # Within its range, a group is owed nothing.
        shortfall[:] = within(shortfall + (moved - prices) / steps - repaid, -most_owed, most_owed) * (
            moved != 0
        )
        prices[:] = within(moved, -ceiling, ceiling)
        guard = state["guard"] - GUARD_STEP * gains
        state["guard"][:] = within(guard, 0, min(ceiling + 1, MAX_ASINH_PRICE))
        self._price(state)

    def _price(self, state: Mapping[str, Floats]) -> None:
        aims, ceiling = state["aims"], self._setting.scale.ceiling
        steps = step_for(aims, self._setting.slot, _STEP, state["horizon"] + _PRIOR_REQUESTS)
        prices = np.sinh(
            within(state["asinh_prices"] + _URGENCY * steps * state["shortfall"], -ceiling, ceiling)
        )
        state["boosts"][:, :-1] = prices + (
            np.sinh(state["guard"]) - (prices * aims).sum(axis=1, keepdims=True)
        )

    def _take_over(self, row: int, chains: Sequence[list[str]], of_all_traffic: Floats) -> None:
        """A slice that is no longer rare adds the boosts that it had from above to its own prices."""
        higher = next(
            chain[level + 1 :]
            for chain in chains
            for level, name in enumerate(chain)
            if self._rows.get(name) == row
        )
        above, state = (
            self.enter([higher], of_all_traffic / len(chains)),
            self._named(self._table[row : row + 1]),
        )
        prices = np.sinh(state["asinh_prices"]) + above[:-1] - above[state["aims"].argmax()]
        state["asinh_prices"][:] = within(np.arcsinh(prices), -MAX_ASINH_PRICE, MAX_ASINH_PRICE)
        self._price(state)

    def tally(self, groups: Sequence[str]) -> Tally:
        """An entry for each group of each slice that is not rare."""
        common = {
            name: row for name, row in self._rows.items() if self._state["requests"].item(row) >= RARE_BELOW
        }
        state = self._named(self._table[list(common.values())])
        sums = {name: state[name] for name in ("delivered", "least", "most")}
        sums["requests"] = state["requests"].repeat(len(groups), axis=1)
        sums["stuck"] = 1.0 * (
            self._setting.scale.is_near_ceiling(state["asinh_prices"]) | (state["unsupplied"] >= _GRACE)
        )
        names = [f"{name}{_BETWEEN}{label}" for name in common for label in groups]
        return Tally(names, {key: values.ravel() for key, values in sums.items()})

    def status(self, tally: Tally) -> Document:
        """Of the slices that are not rare: how many are on target, the worst, and those that are out of
        reach."""
        slices = sorted(_slice_statuses(tally), key=lambda status: (status["on_target"], -status["miss"]))
        return {
            "kept": len(self._rows),
            "limit": self.limit,
            "common": len(slices),
            "on_target": sum(status["on_target"] for status in slices),
            "worst": slices[:_SLICES_NAMED],
            "out_of_reach": [status["slice"] for status in slices if status["out_of_reach"]],
        }


def _slice_statuses(tally: Tally) -> Iterator[Document]:
    entries: dict[str, dict[str, dict[str, float]]] = {}
    for name, values in zip(
        tally.names, zip(*(sums.tolist() for sums in tally.sums.values()), strict=True), strict=True
    ):
        of_slice, _, label = name.rpartition(_BETWEEN)
        entries.setdefault(of_slice, {})[label] = dict(zip(tally.sums, values, strict=True))
    for name, sums in entries.items():
        total = sum(group["delivered"] for group in sums.values()) or 1
        groups = {
            label: {
                "delivered": group["delivered"] / total,
                "low": max(group["least"] / total, 0),
                "high": min(group["most"] / total, 1),
            }
            for label, group in sums.items()
        }
        rows = [tuple(group.values()) for group in groups.values()]
        yield {
            "slice": name.replace(_BETWEEN, ", "),
            "requests": int(max(group["requests"] for group in sums.values())),
            "miss": max(max(low - got, got - high, 0) for got, low, high in rows),
            "on_target": any(got for got, _, _ in rows)
            and all(low * FAR_BELOW <= got <= high / FAR_BELOW for got, low, high in rows),
            "out_of_reach": any(group["stuck"] for group in sums.values()),
            "groups": groups,
        }
