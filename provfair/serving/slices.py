"""The slice and the target of a request, and the prices of one attribute in each slice.

A slice that has had `RARE_BELOW` requests stands on its own price. Until then, its price is added to that of
the slice above it, from `a+b` to `a` to all traffic, and its lists steer that one too. So a new slice starts
from what is known, and one that cannot reach its target does not move the others.
"""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_LIVE_SLICE_SHARES, MAX_LIVE_SLICES
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.constraints import Slack
from provfair.data.fields import LARGEST, Document, Stored, refuse
from provfair.data.groups import named_group
from provfair.data.slices import RARE_BELOW, Slice, column_key, slice_key, value_key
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
_RESPONSE = 1.0
"""About how far a share moves with its price, in its variance. No step goes past Newton's for that."""
_URGENCY, _REPAYMENT = 1.0, 1.0
"""A shortfall raises the price by this many steps at once, and is repaid this often within the horizon."""
_MOST_OWED = 0.12
"""A slice is owed at most this part of what it is due within its horizon, and one slot."""
_SURPRISE, _RESTART = 4, 0.25
"""A miss of so many standard deviations cuts the horizon to this part, so that a price follows a jump."""
_GRACE = 0.5
"""A group is owed at most the exposure of so many lists while it has no candidate."""
_PART_WAITING = 0.25
"""A slice's lists are counted early if they are this part of its horizon."""
_FITTED_REQUESTS = 200


class Slicer:
    """Checks a request's `slice` and `target`. `cuts` are the columns of each way of slicing the traffic."""

    def __init__(self, cuts: Sequence[Sequence[str]], attributes: Mapping[str, Attribute]) -> None:
        self.cuts, self._attributes = [list(columns) for columns in cuts], attributes
        self._keys = {name: column_key(name) for columns in cuts for name in columns}
        self._cuts = [[(f"{name}=", self._keys[name]) for name in columns] for columns in cuts]

    def terms(self, values: Any, target: Any) -> Terms:
        """A policy without slices holds each distinct target as if it were one."""
        keyed, targets = self.keyed(values), None if target is None else self._targets(target)
        return Terms(keyed, self.chains(keyed) or [[f"target={targets}"[: 4 * _LONGEST_VALUE]]], targets)

    def keyed(self, values: Any) -> Slice:
        if not self._keys:
            if values is None:
                return {}
            raise InputError(
                f"The policy has no slices. Fit it with {option('slice')}, or leave out `slice`."
            )
        try:
            keyed = {key: value_key(values[name]) for name, key in self._keys.items()}
        except (LookupError, TypeError, AttributeError):
            given = (
                {column_key(str(name)): value for name, value in values.items()}
                if isinstance(values, Mapping)
                else {}
            )
            keyed = {key: value_key(_text(given.get(key))) for key in self._keys.values()}
        if not all(keyed.values()):
            example = dict.fromkeys(self._keys, "…")
            raise InputError(
                f"The policy holds its targets by {sample(self._keys)}, so a request needs its `slice`, as "
                f"in {example}."
            )
        return keyed

    def chains(self, keyed: Slice) -> list[list[str]]:
        """For each cut, the names of the slice and of those above it, as far as it has their columns."""
        chains = []
        for columns in self._cuts:
            chain, name = list[str](), ""
            for prefix, key in columns:
                if value := keyed.get(key):
                    name += prefix + (value if len(value) <= _LONGEST_VALUE else _shortened(value))
                    chain.insert(0, name)
                    name += _BETWEEN
            chains.append(chain)
        return chains

    @staticmethod
    def name_of(values: Slice) -> str:
        """A slice's name in a chain."""
        return Slicer([list(values)], {}).chains(dict(slice_key(values)))[0][0]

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


def _text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str | Real):
        raise InputError(f"A value in `slice` must be text or a number, not {quoted(value)}.")
    return str(value) if isinstance(value, bool | float) else key_of(value)


def _shortened(value: str) -> str:
    digest = hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()
    return f"{value[: _LONGEST_VALUE - 17]}…{digest[:16]}"


class Counted(NamedTuple):
    """Some served lists. Each has an entry, or a row with a number for each group.

    Attributes:
        gains: the exposure that labelled items have, beyond what they had without prices.
        offered: whether the group had a candidate.
    """

    weights: Floats
    paces: Floats
    exposure: Floats
    gains: Floats
    offered: Bools
    shares: Floats
    low: Floats
    high: Floats


_Prices = Annotated[Floats, Stored(-MAX_ASINH_PRICE, MAX_ASINH_PRICE)]
_Sums = Annotated[Floats, Stored(-LARGEST)]
_PER_GROUP = ("asinh_prices", "shortfall", "unsupplied", "aims", "delivered", "least", "most")
_NONE = partial(np.empty, 0)
_PER_SLICE = ("guard", "horizon", "steered", "requests")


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
    """The state of a `SlicesRecord`, as arrays with a row for each slice.

    `boosts` has each slice's boost of each group, and a last column of 0 for unlabelled items.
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
        self._state: dict[str, Floats] = {}
        for name in (*_PER_GROUP, *_PER_SLICE):
            values, width = getattr(record, name), n_groups if name in _PER_GROUP else 1
            if len(values) != n * width:
                refuse(f"slices.{name}", f"a list of {n * width} numbers")
            self._state[name] = values.reshape(n, width)
        self.boosts: Floats = np.zeros((n, n_groups + 1))
        self._waiting: dict[str, float] = {}
        self._price(np.arange(n))

    def record(self) -> SlicesRecord:
        rows = np.fromiter(self._rows.values(), np.intp, len(self._rows))
        arrays = {name: values[rows].ravel() for name, values in self._state.items()}
        return SlicesRecord(self.targets, self.slack, self.only, list(self._rows), **arrays)

    @property
    def is_used(self) -> bool:
        return bool(self._rows)

    @property
    def limit(self) -> int:
        return min(MAX_LIVE_SLICES, max(MAX_LIVE_SLICE_SHARES // (self.boosts.shape[1] - 1), 1_000))

    def add_groups(self, extra: int) -> None:
        self._state |= {name: np.pad(self._state[name], ((0, 0), (0, extra))) for name in _PER_GROUP}
        self.boosts = np.pad(self.boosts, ((0, 0), (0, extra)))

    def start_at(self, name: str, asinh_prices: Floats, guard: float, aims: Floats) -> None:
        """Give a slice the prices that it was fitted with."""
        row = self._row_for(name)
        fitted: dict[str, Floats | float] = {"asinh_prices": asinh_prices, "guard": guard, "aims": aims}
        for key, values in (fitted | {"horizon": _FITTED_REQUESTS, "steered": RARE_BELOW}).items():
            self._state[key][row] = values
        self._price(np.array([row]))

    def boosts_for(self, terms: Terms, of_all_traffic: Floats) -> Floats:
        """Each group's boost in a request's slice."""
        total, steered = None, self._state["steered"]
        for chain in terms.chains:
            for name in chain:
                if (row := self._rows.get(name)) is not None:
                    total = self.boosts[row] if total is None else total + self.boosts[row]
                    if steered.item(row) >= RARE_BELOW:
                        break
            else:
                part = of_all_traffic if len(terms.chains) == 1 else of_all_traffic / len(terms.chains)
                total = part if total is None else total + part
        return total  # type: ignore[return-value]

    def is_due(self, terms: Terms) -> bool:
        """Whether, with this request, too many of a slice's are waiting to move its price."""
        is_due = False
        for chain in terms.chains:
            if (room := self._waiting.get(name := chain[0])) is None:
                row = self._rows.get(name)
                room = 2 if row is None else max(self._state["horizon"].item(row) * _PART_WAITING, 2)
            self._waiting[name] = room - 1
            is_due |= room <= 1
        return is_due

    def bounds(
        self, terms: Sequence[Terms], attribute: str, default: Floats, offered: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Each list's target, and its lowest and highest shares. `offered` are its groups' candidates."""
        weights, low, high = self.targets.terms([request.keyed for request in terms], default)
        for place, request in enumerate(terms):
            if request.targets == CANDIDATES:
                assert offered is not None
                weights[place], low[place], high[place] = offered[place], np.nan, np.nan
            elif isinstance(request.targets, dict) and (shares := request.targets.get(attribute)):
                low[place] = high[place] = [shares.get(group, np.nan) for group in range(len(default))]
        target = Shares.of(weights, low, high)
        low, high = self.slack.bounds(target, self.only)
        return target.shares, within(low, -1, 2), within(high, -1, 2)

    def count(self, terms: Sequence[Terms], lists: Counted, of_all_traffic: Floats) -> Floats:
        """Add the lists to their slices, and move those prices. Returns each list's part in all traffic's."""
        parts, pairs, names = [0.0] * len(terms), [], {}
        for place, request in enumerate(terms):
            for chain in request.chains:
                for level, name in enumerate(chain):
                    pairs.append((place, row := self._row_for(name)))
                    names[row] = chain[level + 1 :], len(request.chains)
                    if self._state["steered"].item(row) >= RARE_BELOW:
                        break
                else:
                    parts[place] += 1 / len(request.chains)
        self._waiting.clear()
        places, of_pairs = np.array(pairs).T
        rows, numbers = np.unique(of_pairs, return_inverse=True)
        by_row = np.zeros((len(rows), len(terms)))
        by_row[numbers, places] = 1

        state, labelled = self._state, lists.exposure.sum(axis=1, keepdims=True)
        amounts = np.stack(
            [lists.exposure, lists.low * labelled, lists.high * labelled, lists.shares * labelled]
        )
        for name, sums in zip(
            ("delivered", "least", "most"), (by_row * lists.weights) @ amounts[:3], strict=True
        ):
            state[name][rows] += sums
        state["requests"][rows] += by_row.sum(axis=1, keepdims=True)
        if lists.paces.any():
            was_rare, paced = state["steered"][rows, 0] < RARE_BELOW, by_row * lists.paces
            state["steered"][rows] += by_row @ (lists.paces[:, None] > 0)
            self._step(rows, paced @ amounts, paced, lists)
            for row in rows[was_rare & (state["steered"][rows, 0] >= RARE_BELOW)].tolist():
                above, n_chains = names[row]
                self._take_over(row, self.boosts_for(Terms({}, [above], None), of_all_traffic / n_chains))
        return np.array(parts)

    def _row_for(self, name: str) -> int:
        """A slice's row, which is now the most recently used. A new slice may take the least recently
        used."""
        if (row := self._rows.get(name)) is not None:
            self._rows.move_to_end(name)
            return row
        if (row := len(self._rows)) >= self.limit:
            _, row = self._rows.popitem(last=False)
            for values in (self.boosts, *self._state.values()):
                values[row] = 0
        elif row == len(self.boosts):
            more = (0, min(row + 1, self.limit - row)), (0, 0)
            self.boosts, self._state = (
                np.pad(self.boosts, more),
                {key: np.pad(values, more) for key, values in self._state.items()},
            )
        self._rows[name] = row
        return row

    def _step(self, rows: Ints, sums: Floats, paced: Floats, lists: Counted) -> None:
        """`sums` are slices × groups of the exposure, its bounds and its target. `paced` are slices ×
        lists."""
        state, slot, ceiling = self._state, self._setting.slot, self._setting.scale.ceiling
        exposure, low, high, due = sums
        labelled = np.maximum(exposure.sum(axis=1, keepdims=True), _ROUNDING)
        aims = state["aims"][rows] = np.where(
            labelled > _ROUNDING, within(due / labelled, 0, 1), state["aims"][rows]
        )
        exposure = self._excused(rows, exposure, low, (paced @ lists.offered) > 0, labelled)

        variance, missed = aims * (1 - aims), within(exposure, low, high) - exposure
        noise = (
            _SURPRISE * np.sqrt(variance * slot * (paced * paced).sum(axis=1, keepdims=True))
            + self._setting.top_slot
        )
        horizon = state["horizon"][rows]
        shortened = np.minimum(horizon, np.maximum(horizon * _RESTART, RARE_BELOW))
        horizon = np.where(
            (np.abs(missed) > noise).any(axis=1, keepdims=True),
            shortened,
            horizon + paced.sum(axis=1, keepdims=True),
        )
        horizon = state["horizon"][rows] = np.minimum(horizon, HORIZON)

        steps = step_for(aims, slot, _STEP, horizon + _PRIOR_REQUESTS)
        steps = steps / (1 + steps * labelled * variance * _RESPONSE)
        prices, shortfall = state["asinh_prices"][rows], state["shortfall"][rows]
        repaid = shortfall * (_REPAYMENT * labelled / (horizon + _PRIOR_REQUESTS))
        moved = prices + steps * (repaid - exposure)
        moved = np.maximum(moved + steps * low, np.minimum(moved + steps * high, 0))
        most_owed = _MOST_OWED * horizon * variance + slot
        shortfall = within(shortfall + (moved - prices) / steps - repaid, -most_owed, most_owed)
        state["shortfall"][rows] = shortfall * (moved != 0)  # Within its range, a group is owed nothing.
        state["asinh_prices"][rows] = within(moved, -ceiling, ceiling)
        guard = state["guard"][rows] - GUARD_STEP * (paced @ lists.gains[:, None])
        state["guard"][rows] = within(guard, 0, min(ceiling + 1, MAX_ASINH_PRICE))
        self._price(rows)

    def _excused(
        self, rows: Ints, exposure: Floats, low: Floats, is_offered: Bools, labelled: Floats
    ) -> Floats:
        """The exposure as if each group had got what it was due after it had gone too long without a
        candidate."""
        if is_offered.all():
            self._state["unsupplied"][rows] = 0
            return exposure
        unsupplied = (self._state["unsupplied"][rows] + np.maximum(low, 0)) * ~is_offered
        self._state["unsupplied"][rows] = np.minimum(unsupplied, _GRACE)
        excused = np.maximum(unsupplied - _GRACE, 0)
        return np.asarray(excused + exposure * (1 - excused.sum(axis=1, keepdims=True) / labelled))

    def _price(self, rows: Ints) -> None:
        state, ceiling = self._state, self._setting.scale.ceiling
        aims = state["aims"][rows]
        steps = step_for(aims, self._setting.slot, _STEP, state["horizon"][rows] + _PRIOR_REQUESTS)
        prices = np.sinh(
            within(
                state["asinh_prices"][rows] + _URGENCY * steps * state["shortfall"][rows], -ceiling, ceiling
            )
        )
        self.boosts[rows, :-1] = prices + (
            np.sinh(state["guard"][rows]) - (prices * aims).sum(axis=1, keepdims=True)
        )

    def _take_over(self, row: int, above: Floats) -> None:
        """A slice that is no longer rare adds the boosts that it had from above to its own prices."""
        prices, largest = self._state["asinh_prices"], self._state["aims"][row].argmax()
        prices[row] = within(
            np.arcsinh(np.sinh(prices[row]) + above[:-1] - above[largest]), -MAX_ASINH_PRICE, MAX_ASINH_PRICE
        )
        self._price(np.array([row]))

    def tally(self, groups: Sequence[str]) -> Tally:
        """An entry for each group of each slice that is not rare."""
        state = self._state
        common = {name: row for name, row in self._rows.items() if state["requests"].item(row) >= RARE_BELOW}
        rows = np.fromiter(common.values(), np.intp, len(common))
        sums = {name: state[name][rows] for name in ("delivered", "least", "most")}
        sums["requests"] = state["requests"][rows].repeat(len(groups), axis=1)
        is_stuck = self._setting.scale.is_near_ceiling(state["asinh_prices"][rows]) | (
            state["unsupplied"][rows] >= _GRACE
        )
        names = [f"{name}{_BETWEEN}{label}" for name in common for label in groups]
        return Tally(
            names, {key: values.ravel() * 1.0 for key, values in (sums | {"stuck": is_stuck}).items()}
        )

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
