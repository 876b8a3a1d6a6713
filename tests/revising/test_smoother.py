"""The backtest of a catalogue, against plain Python. All data are simulated."""

import math
from datetime import date
from itertools import product
from statistics import NormalDist, fmean

import numpy as np
import polars as pl
import pytest

import bide
from bide.revising import smoother
from bide.revising.rivals import is_forecast
from tests.revising.test_rivals import deadband, replay

ROWS, TRAIN, SMOOTHER = 45, 18, 6


def catalogue(seed, period=12, mean=6.0, count=3):
    rng, t = np.random.default_rng(seed), np.arange(ROWS)[:, None]
    y = mean + 8 * np.sin(2 * np.pi * t / period) + 0.3 * seed * t + rng.normal(size=(ROWS, count))
    y = (y.clip(0) if mean else y) * np.arange(1, count + 1)
    y[[0, 7, 30], 0] = np.nan
    return y


def long(y, **columns):
    months = pl.date_range(date(2020, 1, 1), date(2030, 1, 1), "1mo", eager=True)[: len(y)]
    parts = (
        {"sku": f"s{i}", "month": months, "units": y[:, i]} | {name: x[:, i] for name, x in columns.items()}
        for i in range(y.shape[1])
    )
    return pl.concat(map(pl.DataFrame, parts)).fill_nan(None)


def holt_winters(y, period, alpha, beta, gamma, lead=0):
    """The textbook's recursions. Each row's forecast, and the SD of the training errors."""
    past, season = {t: x for t, x in enumerate(y[:TRAIN]) if not math.isnan(x)}, [0.0] * period
    if gamma:
        rise = fmean(x - past[t - period] for t, x in past.items() if t - period in past) / period
        middle = fmean(x - rise * t for t, x in past.items())
        gaps = [[x - rise * t - middle for t, x in past.items() if t % period == k] for k in range(period)]
        season = [fmean([0, *slot]) for slot in gaps]
    level, slope, seen, errors, forecasts = 0.0, 0.0, [], [], []
    for t, x in enumerate(y):
        slope *= 0.95
        level += slope
        if not math.isnan(x):
            error = x - level - season[t % period]
            seen.append(x)
            level += max(alpha, 1 / len(seen)) * error
            if len(seen) > 1:
                slope += alpha * beta * error
                season[t % period] += gamma * (1 - alpha) * error
                errors += [error] * (t < TRAIN)
        ahead = level + sum(0.95**h * slope for h in range(1, lead + 2)) + season[(t + 1 + lead) % period]
        forecasts.append(ahead if min(seen, default=0) < 0 else max(ahead, 0))
    return forecasts, math.sqrt(fmean(e * e for e in errors))


def bills(y, period, gains, widths):
    """By series and width."""
    runs = [(x, *holt_winters(x, period, *gains)) for x in y.T.tolist()]
    scores = [[replay(x, f, deadband(w * sd), TRAIN, ROWS) for w in widths] for x, f, sd in runs]
    return np.array(scores) @ (9, 1)


@pytest.mark.parametrize(("seed", "period", "mean"), [(0, 12, 6), (1, 5, 0), (2, 7, 6)])
def test_the_smoother_has_the_one_setting_that_is_cheapest_in_all(seed, period, mean):
    y = catalogue(seed, period, mean)
    clock = {
        12: {"times": long(y)["month"][:ROWS]},
        7: {"times": np.datetime64("2024-01-01") + np.arange(ROWS)},
        5: {"season": 5},
    }
    test = bide.backtest(y, 9, train=TRAIN, **clock[period])
    assert test.rules[SMOOTHER] == "hindsight smoother"
    grid = product(smoother.LEVEL_GAINS, smoother.TREND_GAINS, smoother.SEASON_GAINS)
    least = min(bills(y, period, gains, smoother.WIDTHS).sum(axis=0).min() for gains in grid)
    assert test.totals["hindsight smoother"] == pytest.approx(least)
    *gains, width = test.smoother
    np.testing.assert_allclose(test.total[:, SMOOTHER], bills(y, period, gains, [width])[:, 0])


def test_the_smoother_looks_past_a_lead_and_adds_a_safety_stock():
    from tests.revising.test_scoring import bill, follow

    y, terms = catalogue(1, 5)[:, 1], {"over": 1, "under": 9, "lead": 2, "step": 2, "review": 3}
    test = bide.backtest(y, 4, train=TRAIN, season=5, **terms)
    forecasts, sd = holt_winters(y, 5, *test.smoother[:3], lead=2)
    # The plain loop trains on 15 rows, so the first 3 are dropped, which is one whole review.
    wanted = np.array(forecasts[3:]) + NormalDist().inv_cdf(0.9) * sd
    held = follow(wanted, terms, lambda _: test.smoother.width * sd)
    assert test.total[0, SMOOTHER] == pytest.approx(bill(y[3:], held, terms)[1])


def test_blocks_share_the_setting(monkeypatch):
    frame = long(np.column_stack([catalogue(0), catalogue(3, 5)]))
    monkeypatch.setattr(smoother, "TUNED_ROWS", 3 * ROWS)
    whole = bide.backtest(frame, by="sku", switch_cost=9, pool=False)
    monkeypatch.setattr("bide.engine.run.BLOCK_ROWS", 2 * ROWS)
    assert bide.backtest(frame, by="sku", switch_cost=9, pool=False).equals(whole)


def test_only_a_forecast_is_published_as_it_is():
    y, rng = catalogue(1), np.random.default_rng(0)
    plan = np.nan_to_num(y) + rng.normal(0, 3, y.shape)
    plan[25] = np.nan
    frame = long(y, plan=plan, price=3 - plan / 50, deal=1.0 * (plan > 20))
    terms = {"by": "sku", "value": "units", "given": "plan,price,deal", "switch_cost": 9, "train": TRAIN}
    rules = bide.backtest(frame, **terms)
    assert rules["rule"].unique(maintain_order=True)[SMOOTHER + 1 : -1].to_list() == ["plan as it is"]
    scores = [
        replay(x, [*f[1:], math.nan], deadband(0), TRAIN, ROWS) for x, f in zip(y.T, plan.T, strict=True)
    ]
    np.testing.assert_allclose(rules.filter(rule="plan as it is")["total"], np.array(scores) @ (9, 1))
    limited = bide.backtest(frame, at_most=1, **terms).filter(rule="plan as it is")
    assert (
        0 < limited["revisions"].sum() <= ROWS - TRAIN < rules.filter(rule="plan as it is")["revisions"].sum()
    )


def test_what_passes_for_a_forecast_of_sparse_demand():
    rng = np.random.default_rng(0)
    rate = rng.gamma(1, 0.5, 2000)
    y = rng.poisson(rate).astype(float)
    assert is_forecast(rate, y)
    assert not any(
        is_forecast(x, y) for x in (1.0 * (rate > 0.4), rng.permutation(rate), 9 * rate, y * np.nan)
    )
