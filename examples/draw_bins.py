"""Draw the README's chart: `python examples/draw_bins.py docs/images/bins.png`.

The Wisconsin breast cancer data ships with scikit-learn. Drawing needs the `plot` extra.
"""

import sys

import polars as pl
from sklearn.datasets import load_breast_cancer

import polars_disc as disc

data = load_breast_cancer()
tumors = pl.DataFrame(data.data, schema=list(data.feature_names)).with_columns(
    diagnosis=pl.Series(data.target_names[data.target])
)

model = disc.fit(tumors, "diagnosis", methods="dmiat", columns="mean radius", round_cuts=True)
path = sys.argv[1] if len(sys.argv) > 1 else "bins.png"
model.plot("mean radius").save(path, scale_factor=2)
print(f"Wrote {path}.")
