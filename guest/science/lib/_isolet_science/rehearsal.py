"""Everyday work, done before the snapshot."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

_CSV = "id,when,shop,item,count,price\n" + "".join(
    f"{i},2024-0{i % 3 + 1}-1{i % 7} 09:30:00,{'abc'[i % 3]},{'xy'[i % 2]},{i % 5},{i * 1.25}\n"
    for i in range(24)
)


def arrays() -> object:
    values = np.random.default_rng(0).normal(size=(4, 4)) + np.eye(4) * np.linspace(1, 2, 4)
    return (
        repr(values),
        str(np.unique(np.array([3, 1, 3]), return_counts=True)),
        np.linalg.solve(values + values.T, np.ones(4)).round(2).tolist(),
        np.polyfit(np.arange(4), values[0], 1),
        np.where(values > np.median(values), values.std(axis=0), np.percentile(values, 90)).cumsum(),
        np.histogram(np.concatenate([np.sort(values[1]), np.zeros(2)])),
        np.corrcoef(values).mean(),
    )


def tables(path: Path) -> object:
    pd.read_csv(io.StringIO(_CSV)).to_csv(path, index=False)
    table = pd.read_csv(path, parse_dates=["when"])
    table["local"] = pd.to_datetime(table["when"].astype(str), utc=True).dt.tz_convert("Europe/London")
    shops = pd.DataFrame([{"shop": "a", "city": "Oslo"}, {"shop": "b", "city": None}])
    table = table.merge(shops, on="shop", how="left").fillna({"city": "?"}).sort_values(["when", "id"])
    table.info(buf=io.StringIO())
    daily = table.set_index("when")["price"].resample("D").sum()
    return (
        repr(table.describe()),
        repr(table.head()),
        repr(table["city"].str.upper().value_counts()),
        repr(table.groupby(["shop", "item"]).agg(n=("id", "count"), top=("price", "max")).reset_index()),
        table.pivot_table(index="shop", columns="item", values="price", aggfunc="sum").to_string(),
        daily.rolling(3).mean().dropna().nlargest(2).to_json(date_format="iso"),
        pd.concat([shops, shops]).drop_duplicates().to_dict("records"),
        table.loc[table["shop"].isin(["a"]), ["id", "price"]].apply(lambda row: row.iloc[0], axis=1).tolist(),
    )
