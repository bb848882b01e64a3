"""Augment the UCI wine data, which ships with scikit-learn, and print the fitted model."""

import polars as pl
from sklearn.datasets import load_wine

import polars_disc as disc

data = load_wine()
wine = pl.DataFrame(data.data, schema=data.feature_names).select(
    "alcohol", "flavanoids", "proline", cultivar=pl.Series(["A", "B", "C"]).gather(data.target)
)

model = disc.fit(wine, "cultivar", round_cuts=True)
print(model)

augmented = model.transform(wine, encode="label")
print(f"\n{augmented.width - wine.width} new columns stand beside the {wine.width} originals:")
augmented.gather_every(60).glimpse()
