"""Measurements as Markdown."""

from collections.abc import Mapping

import polars as pl

# Each metric's heading and format.
_METRICS = {
    "ndcg": ("NDCG", ".4f"),
    "ndcg_kept": ("NDCG kept", ".1%"),
    "precision": ("prec.", ".4f"),
    "recall": ("recall", ".4f"),
    "exposure": ("exposure", ".2%"),
    "delta_r": ("ΔR", ".4f"),
    "delta_v": ("ΔV", ".4f"),
    "delta_e": ("ΔE", ".4f"),
    "delta_r_provider": ("ΔR†", ".4f"),
    "delta_v_provider": ("ΔV†", ".4f"),
    "delta_e_provider": ("ΔE†", ".4f"),
    "coverage": ("coverage", ".1%"),
    "coverage_minority": ("of minority", ".1%"),
    "coverage_majority": ("of majority", ".1%"),
    "provider_gini": ("provider Gini", ".3f"),
    "novelty": ("novelty", ".2f"),
    "diversity": ("diversity", ".3f"),
    "personalization": ("pers.", ".3f"),
    "serendipity": ("seren.", ".3f"),
    "head_slots": ("head slots", ",.0f"),
    "tail_slots": ("tail slots", ",.0f"),
    "head_hits": ("head hits", ",.0f"),
    "tail_hits": ("tail hits", ",.0f"),
}
PROVIDER_CREDIT = "† With `--credit provider`."


def markdown(frame: pl.DataFrame, *columns: str, **formats: tuple[str, str]) -> str:
    """A table of the named columns. `formats` give the heading and format of a study's own columns."""
    known: Mapping[str, tuple[str, str]] = _METRICS | formats
    headings, specs = zip(*(known.get(column, (column, "")) for column in columns), strict=True)
    rows = [headings, ["---:" if spec else "---" for spec in specs]]
    rows += [
        ["" if value is None else format(value, spec) for value, spec in zip(row, specs, strict=True)]
        for row in frame.select(columns).iter_rows()
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def means(frame: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Every metric's mean over the seeds, for each value of the keys."""
    return frame.group_by(keys, maintain_order=True).agg(pl.selectors.numeric().mean())


def ratio_to_first(column: str) -> pl.Expr:
    return pl.col(column) / pl.col(column).first()
