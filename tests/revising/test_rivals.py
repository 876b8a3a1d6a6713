"""Each rival against plain Python, tuning included."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide


def replay(y, signal, moves, first, stop):
    """The revisions and squared errors of rows `first` to `stop`, starting afresh at the row before."""
    held, revisions, squares = math.nan, 0, 0.0
    for t in range(max(first - 1, 0), stop):
        if math.isnan(held):
            held = signal[t]
        elif moves(t, t - first + 1, abs(signal[t] - held)):
            held, revisions = signal[t], revisions + 1
        if first <= t < stop - 1 and not math.isnan(held + y[t + 1]):
            squares += (held - y[t + 1]) ** 2
    return revisions, squares


def deadband(width):
    return lambda t, age, gap: gap > width


def every(k):
    return lambda t, age, gap: age % k == 0 and gap > 0


def widths(signal):
    return [0] + [(np.nanmax(signal) - np.nanmin(signal)) * 1.05**power for power in range(-157, 2)]


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([0.3, 4, 60]), st.integers(8, 50))
def test_every_rival_is_tuned_and_scored_as_plain_python_would(seed, switch_cost, train):
    rng, rows = np.random.default_rng(seed), 110
    y = rng.normal(0, 0.6, rows).cumsum() + rng.normal(size=rows)
    y[3:][rng.random(rows - 3) < 0.1] = np.nan
    filtered = bide.kalman(y, bide.LocalLevel.fit(y[:train]))
    level, error = filtered.mean, np.sqrt(filtered.cov)

    def tuned(signal, rule, options, first, stop):
        scores = [replay(y, signal, rule(option), first, stop) for option in options]
        return options[np.argmin([switch_cost / 2 * revisions + squares for revisions, squares in scores])]

    ks = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 19, 22, 25, 29, 33, 38, 43, 49]
    k = tuned(level, every, [k for k in ks if k <= train], 0, train)
    raw = tuned(y, deadband, widths(y[:train]), 0, train)
    hindsight = tuned(level, deadband, widths(level), train, rows)
    expected = {
        "bide": (math.nan, bide.track(y, switch_cost, 2, model="level", train=train).held, deadband(0)),
        "always revise": (math.nan, level, deadband(0)),
        "every k rows": (k, level, every(k)),
        "raw deadband": (raw, y, deadband(raw)),
        "5% z-test": (1.959964, level, lambda t, age, gap: gap > 1.959964 * error[t]),
        "hindsight deadband": (hindsight, level, deadband(hindsight)),
    }
    test = bide.backtest(y, switch_cost, 2, model="level", train=train)
    assert [*expected, "hindsight smoother", "seasonal naive"] == list(test.rules)
    for j, (name, (setting, signal, moves)) in enumerate(expected.items()):
        revisions, squares = replay(y, signal, moves, train, rows)
        assert (test.setting[0, j], test.revisions[0, j], test.total[0, j]) == pytest.approx(
            (setting, revisions, switch_cost * revisions + 2 * squares), nan_ok=True
        ), name


@pytest.mark.parametrize("season", [None, 7])
def test_seasonal_naive_is_a_deadband_on_the_reading_a_season_earlier(season):
    y = np.tile([0.0, 5, 30, 10, 80, 60, 20], 15) + np.random.default_rng(0).normal(size=105)
    signal, test = np.r_[np.full(6, np.nan), y[:-6]], bide.backtest(y, 40, train=42, season=season)
    j = test.rules.index("seasonal naive")
    revisions, squares = replay(y, signal, deadband(test.setting[0, j]), 42, 105)
    assert (test.revisions[0, j], test.total[0, j]) == pytest.approx((revisions, 40 * revisions + squares))
    assert test.total[0, j] < 0.1 * test.total[0, test.rules.index("hindsight deadband")]


def test_a_simple_rule_allows_for_all_that_happens_between_reviews():
    """Each review falls at the day's low."""
    hours = np.arange(24 * 60)
    y = 20 - 5 * np.cos(hours * np.pi / 12) + np.random.default_rng(0).normal(0, 0.3, len(hours))
    test = bide.backtest(y, 1, over=1, under=9, review=24)
    assert test.short[0, test.rules.index("always revise")] == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("costs", [{}, {"over": 1, "under": 9}])
def test_part_of_a_step_of_lead_counts_as_a_whole_one_for_every_rule(costs):
    y = np.random.default_rng(0).normal(size=300).cumsum()
    part, whole = (bide.backtest(y, switch_cost=2, lead=lead, **costs) for lead in (2.5, 3))
    assert part.totals == whole.totals
