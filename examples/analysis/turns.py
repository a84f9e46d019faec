# %% Read the uploads and join them
import pandas as pd

sales = (
    pd.read_parquet("sales.parquet")
    .merge(pd.read_excel("shops.xlsx"), on="shop")
    .merge(pd.read_csv("weather.csv", parse_dates=["day"]), on="day")
)
sales.groupby("place")["cups"].describe().round(1)

# %% Do the harbour's shops sell more iced tea?
from scipy import stats

harbour, station = (cups for _, cups in sales.groupby("place")["cups"])
test = stats.ttest_ind(harbour, station, equal_var=False)
print(f"By {harbour.mean() - station.mean():.0f} cups a day (t = {test.statistic:.1f})")

# %% How much does a warm day add?
import seaborn as sns
import statsmodels.formula.api as smf

model = smf.ols("cups ~ celsius : place", sales).fit()
dots = {"s": 8, "alpha": 0.4}
chart = sns.lmplot(
    sales, x="celsius", y="cups", hue="place", ci=None, height=3.6, aspect=1.7, scatter_kws=dots
)
chart.set(title="Iced tea sells with the heat, most of all at the harbour", xlabel="°C", ylabel="Cups a day")
model.params.round(1)

# %% Write the report
with pd.ExcelWriter("report.xlsx") as report:
    months = sales.pivot_table("cups", sales["day"].dt.strftime("%Y-%m"), "place", aggfunc="sum")
    months.to_excel(report, sheet_name="Months")
    model.summary2().tables[1].to_excel(report, sheet_name="Model")

# %% And on a day of 30 degrees?
hot = pd.DataFrame({"celsius": 30, "place": ["harbour", "station"]})
hot.assign(cups=model.predict(hot).round())
