"""Ten analyses of a shop's orders, and the files that they read."""

import random
from datetime import datetime, timedelta

ANALYSES = {
    "summary": """
orders = pd.read_csv("orders.csv", parse_dates=["placed"])
print(orders.shape, orders.dtypes, orders.head(), orders.isna().sum(), sep="\\n")
print(orders.describe().round(3), orders.describe(include="str"), sep="\\n")
print(orders.select_dtypes("number").corr().round(6))
""",
    "groups": """
orders = pd.read_csv("orders.csv").assign(total=lambda o: o.quantity * o.price)
by = orders.groupby(["product", "status"])
print(by.agg(orders=("id", "size"), units=("quantity", "sum"), median=("total", "median"), spread=("total", "std")))
orders["share"] = orders.total / orders.groupby("product").total.transform("sum")
print(orders.nlargest(5, "share"), orders.status.value_counts(normalize=True), orders.cents.sum(), sep="\\n")
""",
    "time zones": """
placed = pd.to_datetime(pd.read_csv("orders.csv").placed, utc=True)
for zone in "America/New_York", "Europe/Berlin", "Asia/Kathmandu":
    local = placed.dt.tz_convert(zone)
    print(local.tail(3), local.dt.day_name().value_counts().sort_index(), local.dt.strftime("%z %Z").unique())
hours = pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Berlin")
print(hours, hours[-1] - hours[0], hours.tz_localize(None).tz_localize("Europe/Berlin", ambiguous="infer").asi8)
""",
    "merge": """
orders, customers = pd.read_csv("orders.csv"), pd.read_csv("customers.csv", encoding="utf-8-sig")
both = orders.merge(customers, left_on="customer", right_on="number", how="outer", indicator=True, validate="m:1")
print(both["_merge"].value_counts(), both.groupby("country", dropna=False).price.mean(), both.tail(4), sep="\\n")
rates = pd.DataFrame({"placed": pd.date_range("2024-02-01", periods=12, freq="W", tz="UTC"), "rate": range(12)})
print(pd.merge_asof(orders.assign(placed=pd.to_datetime(orders.placed)), rates, on="placed").rate.value_counts().sort_index())
""",
    "pivot": """
orders = pd.read_csv("orders.csv", parse_dates=["placed"])
orders["month"] = orders.placed.dt.tz_localize(None).dt.to_period("M")
table = orders.pivot_table(index="month", columns="product", values="quantity", aggfunc="sum", fill_value=0)
print(table, table.stack().sort_values(kind="stable").tail(), table.reset_index().melt("month").head(), sep="\\n")
print(pd.crosstab(orders["product"], orders.status, margins=True), table.pct_change().round(4), sep="\\n")
""",
    "rolling": """
sales = pd.read_csv("orders.csv", index_col="placed", parse_dates=True).eval("quantity * price")
daily = sales.tz_convert("Europe/London").resample("D").sum()
trend = pd.DataFrame({"day": daily, "week": daily.rolling(7).mean(), "ewm": daily.ewm(span=5).mean(),
                      "spread": daily.rolling("14D").std(), "best": daily.cummax(), "change": daily.diff()})
print(trend.round(4), daily.idxmax(), daily.resample("W-MON").agg(["min", "max", "count"]), sep="\\n")
""",
    "cleaning": """
customers = pd.read_csv("customers.csv", dtype={"number": "Int64", "country": "category"}, encoding="utf-8-sig")
customers["name"] = customers.name.str.strip().str.title()
customers[["user", "domain"]] = customers.mail.str.extract(r"([\\w.]+)@(.+)")
customers["joined"] = pd.to_datetime(customers.joined, format="mixed", dayfirst=True, errors="coerce")
customers["score"] = pd.to_numeric(customers.score, errors="coerce").interpolate().clip(upper=90)
print(customers.drop_duplicates("name").sort_values(["country", "number"]).to_string(), customers.dtypes)
""",
    "cohorts": """
orders = pd.read_csv("orders.csv", parse_dates=["placed"])
people = orders.groupby("customer").agg(first=("placed", "min"), last=("placed", "max"), spent=("cents", "sum"))
people["span"] = people["last"] - people["first"]
people["tier"] = pd.qcut(people.spent, 3, labels=["low", "middle", "high"])
people["rank"] = people.spent.rank(ascending=False).astype(int)
print(people.query("rank <= 5"), people.groupby("tier").span.mean(), pd.cut(orders.price, [0, 20, 50, 100]).value_counts())
print(orders.groupby("customer").placed.diff().describe(), orders.groupby("customer").cumcount().max())
""",
    "regression": """
orders = pd.read_csv("orders.csv").dropna()
x = pd.get_dummies(orders[["quantity", "product"]], dtype=float).to_numpy()
y = (orders.quantity * orders.price).to_numpy()
print(np.linalg.lstsq(x, y)[0].round(5), np.linalg.solve(x.T @ x, x.T @ y).round(5), np.polyfit(x[:, 0], y, 2).round(5))
means = np.random.default_rng(7).choice(y, (200, len(y))).mean(axis=1)
np.random.seed(7)
print(np.percentile(means, [2.5, 97.5]).round(5), repr(np.random.randint(0, 10**12, 3)), repr(np.random.poisson(5, 4)))
print(np.abs(np.fft.rfft(y))[:4].round(4), repr(np.arange(100_000).cumsum()[-2:]))
""",
    "export": """
orders = pd.read_csv("orders.csv", parse_dates=["placed"])
paid = orders[orders.status.eq("paid") & orders.price.between(10, 60)].sort_values(["customer", "id"])
paid.assign(placed=paid.placed.dt.tz_convert("Asia/Tokyo")).to_csv("paid.csv", index=False, float_format="%.1f")
paid.to_csv("paid.csv.gz", sep=";", decimal=",")
print(open("paid.csv").read(), pd.read_csv("paid.csv.gz", sep=";", decimal=",", index_col=0).tail(3))
print(paid.head(3).to_json(orient="records", date_format="iso"), pd.json_normalize([{"a": {"b": 2**40}}, {"c": [1]}]))
""",
}


def files():
    chance = random.Random(1)
    orders = ["id,placed,customer,product,status,quantity,price,cents"]
    for number in range(400):
        placed = datetime(2024, 2, 10) + timedelta(minutes=number * 270 + chance.randrange(200))
        price = f"{chance.uniform(1, 99):.2f}" if number % 37 else ""
        orders.append(
            f"{number},{placed:%Y-%m-%dT%H:%M:%SZ},{chance.randrange(30)},{chance.choice(['tea', 'mug', 'pot'])},"
            f"{chance.choice(['paid', 'paid', 'open', 'void'])},{chance.randint(1, 9)},{price},{chance.randrange(10**10)}"
        )
    customers = ["\ufeffnumber,name,country,mail,joined,score"] + [
        f'{number}," cliént, no {number % 25} ",{chance.choice(["NO", "DE", "JP"])},c.{number}@example.org,'
        f"{chance.choice(['31/01/2023', '2022-06-15', '5 March 21', 'unknown'])},{chance.choice([10, 55.5, 99, '?'])}"
        for number in range(3, 34)
    ]
    return {"orders.csv": "\n".join(orders).encode(), "customers.csv": "\r\n".join(customers).encode()}
