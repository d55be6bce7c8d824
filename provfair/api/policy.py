"""From a solution of `balance` to a serving policy, and from a policy to the terms that `evaluate` checks."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Floats
from provfair.data.attention import Attention
from provfair.data.catalog import Catalog, Classes
from provfair.data.constraints import PROVIDER, Constraints, Limit, Prices, ShareBounds, Slack, Solution
from provfair.data.fields import blank
from provfair.data.groups import INTERSECTION, POPULARITY, TAIL, Credit, Groups, label_key
from provfair.data.run import Run, Settings
from provfair.data.slice_targets import slice_targets
from provfair.data.slices import NO_SLICES, SliceRows, as_keys
from provfair.data.target import SliceTargets, Target
from provfair.evaluation.rules import Rule, compact
from provfair.files.source import Source, as_input
from provfair.io.ids import id_series
from provfair.io.providers.labels import list_separator
from provfair.io.providers.table import Attribute, ItemTable, ProviderTable
from provfair.io.tables.options import TableOptions
from provfair.serving import Policy, file
from provfair.serving.catalog import (
    EXCLUDED,
    GONE,
    LISTED,
    OUTSIDE,
    Alias,
    AttributeRecord,
    CatalogRecord,
    ClassesRecord,
    LiveClasses,
    Signature,
    SignatureRecord,
)
from provfair.serving.catalog import Attribute as LiveAttribute
from provfair.serving.engine import Engine, PolicyRecord
from provfair.serving.limits import MEMBER, GiniPrice, GroupOfLimit, LimitPrices
from provfair.serving.shares import GROUP, LiveTarget, SharePrices
from provfair.serving.slices import SlicesRecord
from provfair.serving.steering import LARGEST, MAX_ASINH_PRICE, SMALLEST, Guard, Scale

_STEERING = 0.001
"""A policy corrects a gap after it has opened, so however long its log is, a share may be this far off."""


def policy_from(
    solution: Solution,
    attention: Attention,
    settings: Settings | None = None,
    slices: Sequence[Sequence[str]] = (),
) -> Policy:
    """A policy that starts at the solution's prices, with nothing served yet."""
    constraints, prices = solution.constraints, solution.prices
    spread = min(max(prices.scale, SMALLEST), LARGEST) if prices.scale > 0 else 1.0

    def asinh(price: Floats | float) -> Floats:
        return np.clip(np.arcsinh(np.asarray(price, np.float64) / spread), -MAX_ASINH_PRICE, MAX_ASINH_PRICE)

    def guard(price: float) -> Guard:
        return Guard(max(float(asinh(price)), 0.0))

    by_attribute: dict[Groups, list[_Fitted]] = {}
    for bounds, by_group, labelled in zip(constraints.shares, prices.groups, prices.labelled, strict=True):
        by_attribute.setdefault(bounds.groups, []).append(_Fitted(bounds, asinh(by_group), guard(labelled)))
    shares = [_share_prices(fitted, constraints.slack, len(slices)) for fitted in by_attribute.values()]
    limits = [_limit(limit, asinh(_prices_of(limit, constraints, prices))) for limit in constraints.limits]
    gini = None
    if constraints.gini:
        # The ranks' coefficients average 0, and the most exposed provider's is about 1.
        strength = max(float(asinh(prices.gini.mean() - prices.gini.min())), 0)
        gini = blank(
            GiniPrice,
            MEMBER,
            len(prices.gini),
            high=constraints.gini.high,
            asinh_price=strength,
            prior=np.sinh(asinh(prices.gini)),
            guard=guard(prices.provided),
            sorted_exposure=np.zeros(max(int(constraints.catalog.active_providers.sum()), 1)),
        )

    fitted = (*prices.groups, prices.providers, prices.items, prices.gini)
    scale = Scale.fitted(
        constraints.cost, spread, max(float(np.abs(part).max(initial=0)) for part in fitted) / spread
    )
    k, catalog = len(constraints.attention), _catalog(constraints, settings)
    engine = Engine(PolicyRecord(k, attention.text, constraints.rules, scale, shares, limits, gini, catalog))
    engine.slice_by(slices if shares else ())
    for live, pools in zip(shares, by_attribute.values(), strict=True):
        for bounds, asinh_prices, of_labelled in pools:
            if bounds.pool and bounds.pool.slice:
                name = engine.slicer.name_of(bounds.pool.slice)
                live.by_slice.start_at(name, asinh_prices, of_labelled.asinh_price, bounds.target.shares)
    return Policy(engine)


class _Fitted(NamedTuple):
    bounds: ShareBounds
    asinh_prices: Floats
    guard: Guard


def _share_prices(fitted: Sequence[_Fitted], slack: Slack, n_cuts: int) -> SharePrices:
    """With slices, all traffic starts at a typical slice's prices, for those that are new."""
    bounds, asinh_prices, guard = fitted[0]
    groups, target = bounds.groups, bounds.target
    tables = target.by_list.tables if target.by_list else SliceTargets(np.array(target.named, np.intp))
    if bounds.pool:
        bounds = slack.of_all_lists(
            groups, replace(target, shares=target.by_list.default) if target.by_list else target
        )
        asinh_prices, guard = np.median([part.asinh_prices for part in fitted], axis=0) * n_cuts, Guard()
    return blank(
        SharePrices,
        GROUP,
        len(groups),
        attribute=groups.by,
        credit=groups.credit,
        target=_target(bounds),
        asinh_prices=asinh_prices.clip(-MAX_ASINH_PRICE, MAX_ASINH_PRICE),
        guard=guard,
        slices=SlicesRecord(tables, slack, target.only),
    )


def _catalog(constraints: Constraints, settings: Settings | None) -> CatalogRecord:
    catalog = constraints.catalog
    states = np.where(catalog.listable, LISTED, OUTSIDE)
    if catalog.excluded is not None:
        states[catalog.excluded] = EXCLUDED
    links: list[tuple[int, ...]] = _rows(catalog.providers) if catalog.providers else [()] * len(states)
    named = [limit.group[0] for limit in constraints.limits if limit.group]
    used = {groups.by: groups for groups in (*named, *(bounds.groups for bounds in constraints.shares))}
    attributes = [_attribute(groups, catalog) for groups in used.values()]
    providers = list(catalog.providers.ids) if catalog.providers else []
    aliases = _aliases(list(used), settings) if settings else []
    columns = {quota.by: quota.classes(catalog) for quota in constraints.rules.quotas}
    classes = [
        ClassesRecord(name, list(column.ids), _rows(column))
        for name, column in columns.items()
        if column is not catalog.providers
    ]
    separator = list_separator(settings.list_separator if settings else None)
    return CatalogRecord(
        list(catalog.items), states, providers, links, attributes, aliases, classes, separator
    )


def _rows(classes: Classes) -> list[tuple[int, ...]]:
    cells = classes.links.indices.tolist()
    return [tuple(cells[start:stop]) for start, stop in pairwise(classes.links.indptr.tolist())]


def _aliases(attributes: list[str], settings: Settings) -> list[Alias]:
    """A label that others were merged into is a group's name, and stays so."""
    names = dict.fromkeys(label_key(part) for by in attributes for part in by.split(INTERSECTION))
    asked = [
        *(text.partition("=")[::2] for text in settings.merge),
        *((label, "") for label in settings.unknown),
    ]
    aliases: dict[tuple[str, str], str] = {}
    for old, new in asked:
        scope, colon, rest = label_key(old).partition(":")
        scopes, label = ([scope], rest) if colon and scope in names else (list(names), old)
        aliases |= {(name, label_key(label)): new.strip() for name in scopes}
    groups = {(name, label_key(new)) for (name, _), new in aliases.items()}
    return [Alias(*key, new or None) for key, new in aliases.items() if key not in groups]


def _attribute(groups: Groups, catalog: Catalog) -> AttributeRecord:
    members = groups.by_slice.signatures if groups.by_slice else groups.members
    cells = list(zip(members.indices.tolist(), members.data.astype(float).tolist(), strict=True))
    numbers: dict[Signature, int] = {(): 0}
    rows = (tuple(cells[start:stop]) for start, stop in pairwise(members.indptr.tolist()))
    of_items = np.fromiter((numbers.setdefault(row, len(numbers)) for row in rows), np.intp)
    index = groups.by_slice.index if groups.by_slice else NO_SLICES
    of_items = of_items[groups.by_slice.of_items.ravel()] if groups.by_slice else of_items
    signatures, default = list(map(SignatureRecord.of, numbers)), TAIL if groups.by == POPULARITY else None
    return AttributeRecord(
        groups.by, list(groups.names), default, signatures, of_items, catalog.provider_labels(groups), index
    )


def _target(bounds: ShareBounds) -> LiveTarget:
    asked, fixed = bounds.target, np.full(len(bounds.groups), np.nan)
    if asked.name not in ("catalog", "equal"):
        named = list(asked.named) or slice(None)
        fixed[named] = asked.shares[named]
    target = LiveTarget(asked.name == "equal", fixed, bounds.low, bounds.high)
    shares = target.shares(bounds.groups.totals(bounds.groups.listable))
    target.below, target.above = bounds.low - shares, bounds.high - shares
    return target


def _limit(limit: Limit, asinh_prices: Floats) -> LimitPrices:
    group = limit.group and GroupOfLimit(limit.group[0].by, limit.group[1])
    applies = limit.members.copy() if group else np.ones(len(limit.members), np.bool_)
    terms = {"kind": limit.kind, "text": limit.text, "amount": limit.amount, "group": group}
    return blank(LimitPrices, MEMBER, len(applies), **terms, applies=applies, asinh_prices=asinh_prices)


def _prices_of(limit: Limit, constraints: Constraints, prices: Prices) -> Floats:
    """The size of the members' prices. Where limits overlap, a price goes to the first of the tightest."""
    sign = 1 if limit.is_floor else -1
    sizes = (
        np.maximum(sign * (prices.items if limit.kind == "item_cap" else prices.providers), 0) * limit.members
    )
    rivals = sorted(
        (other for other in constraints.limits if other.kind == limit.kind),
        key=lambda other: -sign * other.share,
    )
    for other in rivals[: rivals.index(limit)]:
        sizes = sizes * ~other.members
    return np.asarray(sizes)


@dataclass(frozen=True, eq=False)
class PolicyTerms:
    """`record` has the file's `name` and `sha256`."""

    engine: Engine
    record: Mapping[str, str]

    @classmethod
    def of(cls, policy: Policy) -> "PolicyTerms":
        return cls(policy._engine, {"name": "the policy"})

    @classmethod
    def read(cls, source: Source) -> "PolicyTerms":
        given = as_input(source)
        content = file.content_of(given)  # once, so that the hash is of the bytes that were used
        record = {"name": given.name, "sha256": hashlib.sha256(content).hexdigest()}
        return cls(file.loads(content, given.name), record)

    @property
    def by(self) -> list[str]:
        """The attributes that it has targets for."""
        return [prices.attribute for prices in self.engine.shares]

    @property
    def slices(self) -> list[str]:
        """As the option gives them."""
        return list(map(INTERSECTION.join, self.engine.slicer.cuts))

    @property
    def credit(self) -> Credit | None:
        return "provider" if any(prices.credit == "provider" for prices in self.engine.shares) else None

    def length(self, runs: Iterable[Run]) -> int:
        """Requests may ask for longer lists and further pages, so every position in a table counts.

        Lists that all have one length, which the policy has never served, are an export to be cut at its k.
        """
        length = self.engine.k
        for run in runs:
            if (lists := run.candidates) and not (run.lists or run.settings.scoring):
                ends = lists.lengths[lists.lengths > 0]
                if lists.positions is not None:
                    ends = lists.positions[lists.offsets[1:][lists.lengths > 0] - 1] + 1
                if len(ends) and (ends.min() < ends.max() or ends.max() <= self.engine.traffic.longest):
                    length = max(length, int(ends.max()))
        return min(length, MAX_K)

    def labels(self) -> ProviderTable:
        """Its catalog, as a provider table would have given it."""
        catalog = self.engine.catalog
        items, providers = id_series(catalog.items.keys), id_series(catalog.providers.keys)
        links = _links(catalog.columns[PROVIDER], items).rename({"value": "provider"})
        attributes = tuple(
            _table_attribute(live, items, providers)
            for live in catalog.attributes.values()
            if _has_labels(live)
        )
        known = items.filter(catalog.states[: len(items)] != OUTSIDE)
        table = ItemTable(self.record["name"], known, attributes, links, None, ())
        classes = {name: _links(column, items) for name, column in catalog.classes.items()}
        return ProviderTable((table,), tuple((attribute.by,) for attribute in attributes), classes)

    def without_removed(self, run: Run) -> Run:
        """The items that it never lists count towards no even share."""
        if not (removed := self.engine.catalog.ids(EXCLUDED, GONE)):
            return run
        excluded = id_series(run.catalog.items).is_in(removed).to_numpy()
        earlier = False if run.catalog.excluded is None else run.catalog.excluded
        return replace(run, catalog=run.catalog.excluding(excluded | earlier))

    def target(self, run: Run, groups: Groups, default: Target) -> Target:
        """As of when the file was saved. A group that it does not know has no share."""
        by_attribute = {label_key(prices.attribute): prices for prices in self.engine.shares}
        if (prices := by_attribute.get(label_key(groups.by))) is None:
            return default
        shares, bound = np.zeros(len(groups)), []
        for label, share, is_bound in zip(
            prices.labels.groups, self._aims(prices), _is_bound(prices), strict=True
        ):
            if (group := groups.find(label)) is not None:
                shares[group] = share
                if is_bound:
                    bound.append(group)
            elif share:
                raise InputError(
                    f"{self.record['name']} has a target for {quoted(label)}, and no item has that label of "
                    f"{quoted(groups.by)}. Measure with the labels that the policy was fitted on."
                )
        target = Target("policy", shares, tuple(range(len(groups))))
        if not self.slices:
            return target if _is_bound(prices).all() else replace(target, bound=tuple(bound))
        live, tables = (
            prices.by_slice,
            _reordered(prices.by_slice.targets, prices.labels.groups, groups.names),
        )
        if given := default.by_list and default.by_list.tables:
            tables = replace(
                tables,
                ranges=given.ranges or tables.ranges,
                sizes=given.sizes if run.catalog.eligible else tables.sizes,
            )
        target = run.for_each_list(target, groups, tables)
        assert target.by_list is not None
        only = None if live.only is None else groups.find(prices.labels.groups[live.only])
        low, high = (ends.clip(0, 1) for ends in live.slack.bounds(target.by_list.rows, only))
        return replace(
            target, by_list=replace(target.by_list, rows=target.by_list.rows._replace(low=low, high=high))
        )

    def retarget(self, run: Run, options: TableOptions) -> None:
        """Give the policy the tables of targets and of eligible items that the run's catalog has."""
        for prices in self.engine.shares:
            prices.count_queued()
            (groups,), tables = run.attributes(prices.attribute), prices.by_slice.targets
            named = _reordered(tables, prices.labels.groups, groups.names).named.tolist()
            if options.eligible is not None and not (len(named) or np.isnan(prices.target.fixed).any()):
                raise OptionError(
                    "A target by interactions needs them, so fit the policy again to change "
                    f"{option('eligible')}."
                )
            default = Target(
                "equal" if prices.target.equal else "catalog", groups.catalog_shares, tuple(named)
            )
            new = slice_targets(default, groups, run.catalog, run.train) or SliceTargets(np.empty(0, np.intp))
            new = _reordered(new, groups.names, prices.labels.groups)
            tables.ranges = tables.ranges if options.targets is None else new.ranges
            tables.sizes = tables.sizes if options.eligible is None else new.sizes

    def rules(self, given: Sequence[Rule], by: Sequence[str]) -> list[Rule]:
        """Those on the attributes `by`, and on what the `given` rules leave open.

        Only the quotas on each list are exact. The policy meets the others in the long run.
        """
        engine, ruled = self.engine, {rule.metric for rule in given}
        rules = [] if "delta_e" in ruled else [*self._target_rules({label_key(name) for name in by})]
        rules += map(self._limit_rule, engine.limits)
        rules += [Rule.at_most("provider_gini", engine.gini.high)] if engine.gini else []
        rules = [replace(rule, with_noise=True) for rule in rules]
        columns = {rule.quota.by for rule in given if rule.quota}
        quotas = [Rule.of_quota(quota) for quota in engine.rules.quotas if quota.by not in columns]
        return [rule for rule in rules if rule.metric not in ruled] + quotas

    def _aims(self, prices: SharePrices) -> Floats:
        """Floors alone are the aims themselves. A target that was out of reach has moved into its range."""
        target = prices.target
        moves = np.clip(0, target.below, target.above) if _has_ranges(prices) else target.below
        return np.maximum(prices.shares + np.where(np.isfinite(moves), moves, 0), 0)

    def _target_rules(self, by: Collection[str]) -> Iterator[Rule]:
        for prices in self.engine.shares:
            name, below, above = prices.attribute, prices.target.below, prices.target.above
            rule = Rule.at_most("shortfall_e", _STEERING)
            if self.slices:  # Each list's own bounds are its target.
                rule = Rule.at_most("delta_e", _STEERING)
            elif _has_ranges(prices):
                tolerance = np.abs([below, above] - np.clip(0, below, above))[:, _is_bound(prices)].max()
                rule = Rule.at_most("delta_e", round(float(tolerance) + _STEERING, 6))
            if label_key(name) in by:
                yield replace(rule, attribute=compact(name), text=f"{name}.{rule.text}")

    def _limit_rule(self, limit: LimitPrices) -> Rule:
        rule = Rule.of_limit(limit.kind, limit.text)
        if limit.group is None:
            return rule
        attribute = self.engine.catalog.attributes[limit.group.attribute]
        if _has_labels(attribute):
            return replace(
                rule,
                limit=f"{attribute.name}:{attribute.groups[limit.group.number]}={limit.text.rpartition('=')[2]}",
            )
        return replace(rule, members=frozenset(compress(limit.registry.keys, limit.applies)))


def _links(classes: LiveClasses, items: pl.Series) -> pl.DataFrame:
    """A row of `item` and `value` for each of an item's classes."""
    links = pl.DataFrame({"item": items, "value": pl.Series(classes.links.rows, dtype=pl.List(pl.Int64))})
    links = links.filter(pl.col("value").list.len() > 0).explode("value")
    return links.with_columns(value=id_series(classes.values.keys).gather(links["value"]))


def _reordered(tables: SliceTargets, labels: Sequence[str], wanted: Sequence[str]) -> SliceTargets:
    """The tables for the `wanted` groups in place of these. A policy has its groups in order of arrival."""
    numbers = {label_key(label): number for number, label in enumerate(labels)}
    columns = np.array([numbers.get(label_key(label), len(labels)) for label in wanted])

    def reordered(table: SliceRows | None, per_group: int) -> SliceRows | None:
        if table is None:
            return None
        values = table.of(as_keys(table.index.slices), per_group * (len(labels) + 1))
        return SliceRows(table.index, values.reshape(len(values), -1, per_group)[:, columns].ravel())

    return SliceTargets(
        np.flatnonzero(np.isin(columns, tables.named)),
        reordered(tables.sizes, 1),
        reordered(tables.ranges, 2),
    )


def _has_ranges(prices: SharePrices) -> bool:
    return bool(np.isfinite(prices.target.above).any())


def _is_bound(prices: SharePrices) -> Bools:
    """Beside a group with a range, the others have only the floors that spare them."""
    return np.asarray(np.isfinite(prices.target.above if _has_ranges(prices) else prices.target.below))


def _has_labels(attribute: LiveAttribute) -> bool:
    """In format 1, an attribute that only limits name may have none but those of the items added since."""
    return len({group for signature in attribute.signatures.keys for group, _ in signature}) > 1


def _table_attribute(attribute: LiveAttribute, items: pl.Series, providers: pl.Series) -> Attribute:
    cells = [
        (number, attribute.groups[group], n)
        for number, signature in enumerate(attribute.signatures.keys)
        for group, n in signature
    ]
    signatures = pl.DataFrame(cells, ["signature", "group", "count"], orient="row")
    rows, numbers = np.nonzero(table := attribute.by_slice[:, : len(items)])
    counts = pl.DataFrame({"item": items.gather(numbers), "slice": rows, "signature": table[rows, numbers]})
    counts = counts.join(signatures, "signature")
    labels = None
    if attribute.of_providers is not None:
        names = [attribute.groups[group] if group >= 0 else None for group in attribute.of_providers[:-1]]
        labels = pl.DataFrame(
            {"provider": providers, "group": pl.Series(names, dtype=pl.String)}
        ).drop_nulls()
    return Attribute(
        attribute.name, counts.drop("signature"), labels, attribute.index if attribute.index.keys else None
    )
