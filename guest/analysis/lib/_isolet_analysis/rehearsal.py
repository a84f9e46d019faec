"""Everyday work, done before the snapshot. It also loads the common fonts."""

import io

import bs4
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pydantic
import seaborn as sns
import statsmodels.formula.api as smf
import sympy
import yaml
from PIL import Image
from scipy import stats
from sklearn import linear_model, model_selection, pipeline, preprocessing

_TABLE = pd.DataFrame({"shop": list("abc") * 4, "count": range(12), "price": np.linspace(1, 3, 12) ** 2})


def _save(*formats: str, **options: str) -> None:
    for each in formats:
        plt.savefig(io.BytesIO(), format=each, **options)
    plt.close("all")


def commonest() -> None:
    plt.figure(figsize=(4, 3))
    plt.plot(_TABLE["count"], _TABLE["price"], marker="o", label="price")
    plt.bar(_TABLE["count"], _TABLE["count"])
    plt.title("Prices")
    plt.xlabel("count")
    plt.grid(True)
    plt.legend()
    plt.tight_layout()
    _save("png", bbox_inches="tight")


def charts() -> None:
    figure, axes = plt.subplots(2, 3, layout="constrained")
    figure.suptitle("Shops", fontweight="bold")
    _TABLE.groupby("shop")["price"].sum().plot.bar(ax=axes[0, 0], logy=True)
    _TABLE.set_index(pd.date_range("2024-01-01", periods=12))["price"].plot(ax=axes[0, 1])
    axes[0, 2].scatter(_TABLE["count"], _TABLE["price"], c=_TABLE["price"])
    sns.histplot(_TABLE, x="price", kde=True, ax=axes[1, 0])
    sns.barplot(_TABLE, x="shop", y="price", errorbar="sd", ax=axes[1, 1])
    sns.heatmap(_TABLE[["count", "price"]].corr(), annot=True, ax=axes[1, 2])
    _save("png")
    plt.plot([1, 2])
    _save("svg", "pdf")


def records() -> object:
    class Sale(pydantic.BaseModel):
        shop: str = pydantic.Field(min_length=1)
        count: int
        price: float | None = None

    table = pd.read_parquet(io.BytesIO(_TABLE.to_parquet()))
    sales = pydantic.TypeAdapter(list[Sale]).validate_python(table.to_dict("records"))
    return Sale.model_validate_json(sales[0].model_dump_json()), Sale.model_json_schema()


def documents() -> object:
    for engine in ("openpyxl", "xlsxwriter"):
        _TABLE.to_excel(workbook := io.BytesIO(), engine=engine)
    Image.new("RGB", (8, 8)).save(photo := io.BytesIO(), "JPEG")
    x = sympy.Symbol("x")
    return (
        pd.read_excel(workbook).to_markdown(),
        Image.open(photo).resize((4, 4)),
        bs4.BeautifulSoup(_TABLE.style.to_html(), "html5lib").select("td"),
        yaml.safe_load(yaml.safe_dump({"shops": ["a", 1]})),
        str(sympy.solve(sympy.simplify(sympy.integrate(x, x)) - 2, x)),
    )


def models() -> object:
    steps = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge())
    return (
        stats.pearsonr(_TABLE["count"], _TABLE["price"]),
        stats.norm.ppf(0.9),
        model_selection.cross_val_score(steps, _TABLE[["count"]], _TABLE["price"], cv=3),
        smf.ols("price ~ count + shop", _TABLE).fit().conf_int(),
    )
