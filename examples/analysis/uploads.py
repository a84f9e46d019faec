"""Makes up the three files that a user would upload. It runs inside the sandbox."""

import numpy as np
import pandas as pd

random = np.random.default_rng(7)
days = pd.date_range("2025-01-01", "2025-12-31")
warmth = 11 - 10 * np.cos(2 * np.pi * (days.dayofyear - 15) / 365) + random.normal(0, 3, len(days))
weather = pd.DataFrame({"day": days, "celsius": warmth.round(1)})
shops = pd.DataFrame({"shop": [1, 2, 3, 4], "place": ["harbour", "harbour", "station", "station"]})

sales = weather.merge(shops, how="cross")
per_degree = sales["place"].map({"harbour": 9, "station": 3})
sales["cups"] = random.poisson(120 + per_degree * sales["celsius"])

weather.to_csv("weather.csv", index=False)
shops.to_excel("shops.xlsx", index=False)
sales[["day", "shop", "cups"]].to_parquet("sales.parquet")
