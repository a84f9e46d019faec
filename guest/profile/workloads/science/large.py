"""Work on arrays and tables of some size."""

import io

import numpy as np
import pandas as pd

ROWS = 100_000

draw = np.random.default_rng(0)
table = pd.DataFrame(
    {
        "when": pd.date_range("2025-01-01", periods=ROWS, freq="min"),
        "place": draw.choice(["north", "south", "east", "west"], ROWS),
        "units": draw.integers(0, 1000, ROWS),
        "level": draw.normal(size=ROWS),
    }
)
table = pd.read_csv(io.StringIO(table.to_csv(index=False)), parse_dates=["when"])
table.groupby("place").agg({"units": ["sum", "median"], "level": ["mean", "std"]})
table.merge(table.drop_duplicates("units"), on="units").sort_values(["place_x", "level_y"])
table.set_index("when")["level"].rolling(60).mean().resample("D").max()
table["place"].str.title().value_counts()
grid = draw.random((200, 200))
np.linalg.inv(grid @ grid.T + np.eye(200))
np.unique(np.where(grid > 0.5, np.sqrt(grid), np.exp(grid)).round(2)).cumsum()
