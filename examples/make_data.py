"""Writes the example files: two public-domain series from statsmodels, and the simulated ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.datasets import macrodata, nile

folder, rng = Path(__file__).parent, np.random.default_rng(7)
nile.load_pandas().data.astype(int).to_csv(folder / "nile.csv", index=False)
macro = macrodata.load_pandas().data.astype({"year": int, "quarter": int})
macro[["year", "quarter", "cpi", "unemp", "tbilrate"]].to_csv(folder / "us_macro.csv", index=False)

pd.DataFrame({"pnl": rng.normal(-0.8, 2, 15).round(2)}).to_csv(folder / "pnl.csv", index=False)

days = pd.date_range("2026-03-02", periods=28)
visitors = rng.poisson(60, 10)
shop = pd.DataFrame({"day": days[:10], "visitors": visitors, "orders": rng.binomial(visitors, 0.105)})
shop.to_csv(folder / "shop.csv", index=False)

# B is truly 3% better, and both arms convert more at weekends.
ab = pd.DataFrame({"day": days.repeat(2), "group": ["A", "B"] * 28, "visitors": rng.poisson(4000, 56)})
rate = 0.1 * np.where(ab.day.dt.day_of_week > 4, 1.3, 1) * np.where(ab.group == "B", 1.03, 1)
ab["orders"] = rng.binomial(ab.visitors, rate)
ab["refunds"] = np.random.default_rng(8).binomial(ab.orders, 0.08)
ab.to_csv(folder / "ab.csv", index=False)

weeks = pd.date_range("2024-01-01", periods=130, freq="7D")
season = 1 + 0.3 * np.sin(2 * np.pi * np.arange(130) / 52.18)
sales = [
    pd.DataFrame(
        {
            "week": weeks,
            "sku": sku,
            "units": rng.poisson(level * season * np.exp(rng.normal(0, 0.02, 130).cumsum())),
        }
    )
    for sku, level in {"0412": 40, "0977": 120, "1530": 300}.items()
]
pd.concat(sales).sort_values("week", kind="stable").to_csv(folder / "sales.csv", index=False)

# Five headlines, of which "question" is truly the best.
rates = {"how-to": 0.017, "list": 0.014, "plain": 0.008, "question": 0.019, "quote": 0.012}
ads = pd.DataFrame({"headline": list(rates), "impressions": rng.poisson(3000, 5)})
ads.assign(clicks=rng.binomial(ads.impressions, list(rates.values()))).to_csv(folder / "ads.csv", index=False)

# Forty past tests. True effects are Student's t with 3 degrees of freedom: two in three are within 2.4%.
own = np.random.default_rng(1)
past = pd.DataFrame(
    [
        (f"T{test + 1:02}", day, arm)
        for test in range(40)
        for day in pd.date_range("2025-01-06", periods=14) + pd.Timedelta(weeks=test)
        for arm in "AB"
    ],
    columns=["test", "day", "arm"],
)
past["visitors"] = own.poisson(10_000, len(past))
rate = 0.1 * np.where(past.arm == "B", 1 + 0.02 * own.standard_t(3, 40).repeat(28), 1)
past.assign(orders=own.binomial(past.visitors, rate)).to_csv(folder / "past_tests.csv", index=False)

# Who was assigned, and what they ordered before and after. B truly brings 20% more orders, each as likely
# to be refunded.
own, start = np.random.default_rng(2), pd.Timestamp("2026-03-02")
entry = np.sort(own.uniform(0, 35, 5000))
users = pd.DataFrame({"user_id": 10_001 + np.arange(5000), "arm": own.choice(["A", "B"], 5000)})
users["assigned_at"] = (start + pd.to_timedelta(entry, "D")).floor("min")
users["pages"] = own.poisson(6, 5000)
buyer = np.repeat(np.arange(5000), own.poisson(1.2 * own.gamma(0.5, 3, 5000)))
lag = own.uniform(-14, 14, len(buyer))
kept = (own.random(len(buyer)) < np.where((users.arm[buyer] == "B") & (lag > 0), 1, 1 / 1.2)) & (
    entry[buyer] + lag < 35
)
buyer, lag = buyer[kept], lag[kept]
orders = pd.DataFrame({"user_id": users.user_id[buyer].to_numpy()})
orders["ordered_at"] = (start + pd.to_timedelta(entry[buyer] + lag, "D")).floor("min")
orders["amount"] = own.lognormal(3.3, 0.5, len(buyer)).round(2)
orders["refunds"] = own.binomial(1, 0.06, len(buyer))
minutes = {"index": False, "date_format": "%Y-%m-%d %H:%M"}
users.to_csv(folder / "users.csv", **minutes)
orders.sort_values("ordered_at", kind="stable").to_csv(folder / "orders.csv", **minutes)

# A rolling plan: on the first of each month, a forecast of the next four. The spring is known to be busy.
own, months = np.random.default_rng(3), pd.date_range("2025-01-01", periods=22, freq="MS")
spring, level = np.where(months.month.isin([4, 5]), 150, 0), 400 + own.normal(0, 8, 22).cumsum()
sold = pd.Series(level + spring + own.normal(0, 15, 22)).round().astype("Int64").where(months < "2026-07")
plan = [
    (months[made], months[due], round(level[made] + spring[due] + own.normal(0, 10)), sold[due])
    for made in range(18)
    for due in range(made + 1, made + 5)
]
pd.DataFrame(plan, columns=["made", "month", "forecast", "sold"]).to_csv(folder / "plan.csv", index=False)
