"""What a policy holds its lists to, in the form in which `evaluate` measures and checks them."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.limits import MAX_POLICY_BYTES
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Floats
from provfair.data.attention import LOG, Attention
from provfair.data.groups import Credit, Groups, label_key
from provfair.data.run import Run
from provfair.data.target import Target
from provfair.evaluation.rules import Rule, compact
from provfair.files.source import Source, as_input
from provfair.io.ids import id_series
from provfair.io.providers.table import Attribute, ItemTable, ProviderTable
from provfair.serving import file
from provfair.serving.attribute import Attribute as LiveAttribute
from provfair.serving.catalog import EXCLUDED, OUTSIDE
from provfair.serving.engine import Engine
from provfair.serving.limits import LimitPrices
from provfair.serving.shares import SharePrices

_STEERING = 0.001
"""A policy corrects a gap after it has opened, so however long its log is, a share may be this far off."""


@dataclass(frozen=True, eq=False)
class PolicyTerms:
    """`record` has the file's `name` and `sha256`."""

    engine: Engine
    record: Mapping[str, str]

    @classmethod
    def read(cls, source: Source) -> "PolicyTerms":
        given = as_input(source)
        if not given.is_policy:
            raise InputError(f"{given.name} is not a policy file. {file.MAKE_ONE}")
        with given.open() as opened:  # once, so that the hash is of the bytes that were used
            content = opened.read(MAX_POLICY_BYTES + 1)
        record = {"name": given.name, "sha256": hashlib.sha256(content).hexdigest()}
        return cls(file.loads(content, given.name, Engine.read), record)

    @property
    def by(self) -> list[str]:
        """The attributes that it has targets for."""
        return [prices.attribute.name for prices in self.engine.shares]

    @property
    def credit(self) -> Credit | None:
        return "provider" if any(prices.credits_providers for prices in self.engine.shares) else None

    @property
    def attention(self) -> str:
        """A policy stores only the weights, so a model is told by them."""
        weights = self.engine.attention / self.engine.attention.max()
        ratio = float(f"{weights[:2][-1]:.9g}")
        models = LOG, Attention("uniform"), Attention("geometric", (ratio,))
        fits = (model for model in models if np.allclose(model.weights(len(weights)), weights, 1e-7, 0))
        return next(fits, Attention("given", tuple(float(f"{weight:.9g}") for weight in weights))).text

    def labels(self) -> ProviderTable:
        """Its catalog, as a provider table would have given it."""
        catalog = self.engine.catalog
        items, providers = id_series(catalog.names), id_series(list(catalog.providers))
        links = pl.DataFrame(
            {"item": items, "provider": pl.Series(catalog.links.rows, dtype=pl.List(pl.Int64))}
        )
        links = links.filter(pl.col("provider").list.len() > 0).explode("provider")
        links = links.with_columns(provider=providers.gather(links["provider"]))
        attributes = tuple(
            _attribute(live, items, providers) for live in catalog.attributes.values() if _has_labels(live)
        )
        known = items.filter(catalog.states[: len(items)] != OUTSIDE)
        table = ItemTable(self.record["name"], known, attributes, links, None, ())
        return ProviderTable((table,), tuple((attribute.by,) for attribute in attributes))

    def without_removed(self, run: Run) -> Run:
        """The items that it never lists count towards no even share."""
        catalog = self.engine.catalog
        if not (removed := list(compress(catalog.names, catalog.states == EXCLUDED))):
            return run
        excluded = id_series(run.catalog.items).is_in(removed).to_numpy()
        earlier = False if run.catalog.excluded is None else run.catalog.excluded
        return replace(run, catalog=run.catalog.excluding(excluded | earlier))

    def target(self, groups: Groups, default: Target) -> Target:
        """As of when the file was saved. A group that it does not know has no share."""
        by_attribute = {label_key(prices.attribute.name): prices for prices in self.engine.shares}
        if (prices := by_attribute.get(label_key(groups.by))) is None:
            return default
        shares, bound = np.zeros(len(groups)), []
        for label, share, is_bound in zip(
            prices.attribute.groups, self._aims(prices), _is_bound(prices), strict=True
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
        return Target(
            "policy", shares, tuple(range(len(groups))), bound=() if _is_bound(prices).all() else tuple(bound)
        )

    def rules(self, given: Sequence[Rule], by: Sequence[str]) -> list[Rule]:
        """Those on the attributes `by`, and on what the `given` rules leave open.

        Only the limit on each list is exact. The policy meets the others in the long run.
        """
        engine, ruled = self.engine, {rule.metric for rule in given}
        rules = [] if "delta_e" in ruled else [*self._target_rules({label_key(name) for name in by})]
        rules += map(self._limit_rule, engine.limits)
        rules += [Rule.at_most("provider_gini", engine.gini.high)] if engine.gini else []
        rules = [replace(rule, with_noise=True) for rule in rules]
        if most := engine.rules.max_per_provider:
            rules.append(Rule.at_most("max_per_provider", most))
        return [rule for rule in rules if rule.metric not in ruled]

    def _aims(self, prices: SharePrices) -> Floats:
        """Floors alone are the aims themselves. A target that was out of reach has moved into its range."""
        target = prices.target
        shares = target.shares(self.engine.catalog.sizes(prices.attribute))
        moves = np.clip(0, target.below, target.above) if _has_ranges(prices) else target.below
        return np.maximum(shares + np.where(np.isfinite(moves), moves, 0), 0)

    def _target_rules(self, by: Collection[str]) -> Iterator[Rule]:
        for prices in self.engine.shares:
            name, below, above = prices.attribute.name, prices.target.below, prices.target.above
            rule = Rule.at_most("shortfall_e", _STEERING)
            if _has_ranges(prices):
                tolerance = np.abs([below, above] - np.clip(0, below, above))[:, _is_bound(prices)].max()
                rule = Rule.at_most("delta_e", round(float(tolerance) + _STEERING, 6))
            if label_key(name) in by:
                yield replace(rule, attribute=compact(name), text=f"{name}.{rule.text}")

    def _limit_rule(self, prices: LimitPrices) -> Rule:
        limit, catalog = prices.limit, self.engine.catalog
        rule = Rule.of_limit(limit.kind, limit.text)
        if limit.group is None:
            return rule
        attribute = catalog.attributes[limit.group[0]]
        if _has_labels(attribute):
            return replace(
                rule,
                limit=f"{attribute.name}:{attribute.groups[limit.group[1]]}={limit.text.rpartition('=')[2]}",
            )
        ids = catalog.names if limit.kind == "item_cap" else catalog.providers
        return replace(rule, members=frozenset(compress(ids, prices.applies)))


def _has_ranges(prices: SharePrices) -> bool:
    return bool(np.isfinite(prices.target.above).any())


def _is_bound(prices: SharePrices) -> Bools:
    """Beside a group with a range, the others have only the floors that spare them."""
    return np.asarray(np.isfinite(prices.target.above if _has_ranges(prices) else prices.target.below))


def _has_labels(attribute: LiveAttribute) -> bool:
    """An attribute that only limits name has none but those of the items that were added since."""
    return len({group for signature in attribute.signatures for group, _ in signature}) > 1


def _attribute(attribute: LiveAttribute, items: pl.Series, providers: pl.Series) -> Attribute:
    cells = [
        (number, attribute.groups[group], n)
        for number, signature in enumerate(attribute.signatures)
        for group, n in signature
    ]
    signatures = pl.DataFrame(cells, ["signature", "group", "count"], orient="row")
    counts = pl.DataFrame({"item": items, "signature": attribute.of_items[: len(items)]}).join(
        signatures, "signature"
    )
    labels = None
    if attribute.of_providers is not None:
        names = [attribute.groups[group] if group >= 0 else None for group in attribute.of_providers]
        labels = pl.DataFrame(
            {"provider": providers, "group": pl.Series(names, dtype=pl.String)}
        ).drop_nulls()
    return Attribute(attribute.name, counts.drop("signature"), labels)
