"""Write the small synthetic tables in examples/data."""

from pathlib import Path

import polars as pl

import provfair

FOLDER = Path(__file__).parent.parent / "examples" / "data"
FIRST_DAY = 1_704_067_200  # 2024-01-01
DAY = 86_400

run = provfair.synth(
    users=300, items=200, interactions=6000, catalog_share=0.3, interaction_share=0.18, tastes=4
)
trained = provfair.train(run, candidates=20)

train, validation, test = (provfair.export(run, table=name) for name in ("train", "validation", "test"))
# A day apart in this order, so that `prepare` splits them as they were made.
ratings = pl.concat([train, validation, test]).with_columns(
    rating=3 + pl.int_range(pl.len()).shuffle(seed=0) % 3,
    timestamp=FIRST_DAY + DAY * pl.int_range(pl.len()).over("user"),
)
gender = pl.col("group").replace({"minority": "female", "majority": "male"})
tables = {
    "ratings": ratings.sort("user", maintain_order=True),
    "providers": provfair.export(run, table="providers").select("item", "provider", gender=gender),
    "scores": provfair.export(trained, table="candidates").select("user", "item", "score"),
    "lists": provfair.export(trained, table="lists"),
    "train": pl.concat([train, validation]).sort("user", maintain_order=True),
    "test": test,
}
for name, table in tables.items():
    table.write_csv(FOLDER / f"{name}.csv", float_precision=4)
