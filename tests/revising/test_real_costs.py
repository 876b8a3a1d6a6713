"""What `track` says it does at real costs, it does. All the series are simulated."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import bide
from benchmarks.series import LOSSES, loss

few, seeds = settings(max_examples=4), st.integers(0, 10**6)


def days(count, step=1):
    return [date(2015, 1, 5) + timedelta(step * k) for k in range(count)]


# Percentages


@few
@given(seed=seeds, unit=st.sampled_from([1e-3, 7.0, 1e5]))
def test_a_percentage_has_no_units(seed, unit):
    y = 5000 * np.exp(np.random.default_rng(seed).normal(0, 0.03, 80).cumsum())
    one, other = (bide.track(x, 200, error_cost="100@10%") for x in (y, unit * y))
    np.testing.assert_array_equal(one.revised, other.revised)
    np.testing.assert_allclose(one.saving, other.saving, rtol=1e-5, atol=1e-5)


@few
@given(seed=seeds, sunday=st.integers(20, 300))
def test_a_percentage_is_of_the_level_when_the_error_occurs(seed, sunday):
    """The last row is a quiet Sunday. Holding its level into Monday is an error of Monday's."""
    y = np.tile([1000.0] * 6 + [sunday], 20) * np.random.default_rng(seed).normal(1, 0.02, 140)
    out = bide.track(y, 200, error_cost="100@10%", times=days(140), current=200)
    assert out.saving[-1] == pytest.approx(100 * (800 / 100) ** 2, rel=0.15)
    assert not bide.track(y, 200, error_cost="100@10%", times=days(140), current=980).revised[-1]


@few
@given(seed=seeds)
def test_a_level_that_passes_zero_gives_no_absurd_saving(seed):
    y = np.linspace(50, -50, 101) + np.random.default_rng(seed).normal(0, 2, 101)
    out = bide.track(y, 200, error_cost="100@10%", train=20)
    assert np.nanmax(out.saving) < 100 * 100**2 / 10  # an error of ten times the level, for a tenth of a row


# Jumps and headroom


@few
@given(seed=seeds, size=st.floats(2, 4))
def test_a_dear_shortfall_is_met_before_the_jump_is_sure(seed, size):
    y = np.random.default_rng(seed).normal(500, 15, 150)
    y[-2:] *= size
    assert bide.track(y, 50, over=1, under=20, step=50, current=550).held[-1] > 0.95 * y[-2:].min()
    assert bide.track(y, 50, over=20, under=1, current=480).held[-1] < 550


@few
@given(seed=seeds)
def test_a_jump_is_hedged_only_where_the_error_dwarfs_the_switch_cost(seed):
    y = np.random.default_rng(seed).normal(500, 5, 150)
    y[-2:] += 300
    assert 580 < bide.track(y, 10, current=500).held[-1] < 720
    assert bide.track(y, 1e6, current=500).held[-1] == 500


@few
@given(seed=seeds)
def test_headroom_goes_no_further_than_errors_that_were_seen(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(200, 5, 1500) + rng.normal(400, 10, 1500) * (rng.random(1500) < 0.03)
    held = bide.track(y, 2000, over=1, under=99, current=256).held[-1]
    assert 550 < held < 1.05 * y.max()


@pytest.mark.parametrize("cost", [4, 40])
@pytest.mark.parametrize("kind", ["steady", "intermittent"])
def test_a_fixed_quantile_is_hardly_cheaper(kind, cost):
    rng, shape = np.random.default_rng(1), (300, 40)
    y = (
        rng.normal(500, 10, shape)
        if kind == "steady"
        else rng.poisson(22, shape) * (rng.random(shape) < 0.25)
    )
    terms = {"switch_cost": cost, "over": 1, "under": 9}
    out = bide.track(y, train=100, **terms)
    ours = loss(terms, out.held[99:-1], y[100:]).sum() + cost * out.revised[100:].sum()
    assert ours < 1.03 * loss(terms, np.quantile(y[:100], 0.9, axis=0), y[100:]).sum()


# Means


@pytest.mark.parametrize("pool", [True, False])
@pytest.mark.parametrize(("chance", "weeks"), [(0.05, 26), (0.1, 13), (0.3, 52)])
def test_a_catalogues_forecasts_add_up_to_its_sales(chance, weeks, pool):
    rng = np.random.default_rng(7)
    y = rng.geometric(0.6, (weeks, 1500)) * (rng.random((weeks, 1500)) < chance)
    assert bide.track(y, 0.1, pool=pool).estimate[-1].sum() == pytest.approx(1500 * chance / 0.6, rel=0.1)


def test_a_table_shows_how_often_products_end():
    rng = np.random.default_rng(8)
    selling = np.arange(60)[:, None] < rng.geometric(0.03, 3000)
    y = rng.geometric(0.6, selling.shape) * (rng.random(selling.shape) < 0.2) * selling
    forecast = bide.track(y[:40], 1e-6).estimate[-1].sum()
    assert forecast == pytest.approx(y[40:43].sum() / 3, rel=0.15)
    assert bide.track(y[:40], 1e-6, pool=False).estimate[-1].sum() > 1.3 * forecast


PEAKS = {
    "Christmas week": (7, lambda day: (date(day.year, 12, 25) - day).days in range(7)),
    "the 15th": (1, lambda day: day.day == 15),
    "the month's end": (1, lambda day: (day + timedelta(1)).day == 1),
}


@pytest.mark.parametrize("name", PEAKS)
@few
@given(seed=seeds, seen=st.integers(3, 6), size=st.sampled_from([-80, 100, 300]))
def test_a_peak_that_returns_in_the_calendar_is_expected(name, seed, seen, size):
    step, is_peak = PEAKS[name]
    times = days(400, step)
    peak = np.array([is_peak(day) for day in times])
    rows = np.flatnonzero(peak)[seen]
    y = np.random.default_rng(seed).normal(100, 3, 400) + size * peak
    before, after = (bide.track(y[:n], 50, times=times[:n]).estimate[-1] for n in (rows, rows + 1))
    assert before == pytest.approx(100 + size, abs=0.15 * abs(size))
    assert after == pytest.approx(100, abs=10)


def test_spikes_at_random_are_not_taken_for_peaks():
    rng = np.random.default_rng(9)
    y = rng.normal(100, 3, (400, 50)) + 200 * (rng.random((400, 50)) < 0.02)
    estimate = bide.track(y, 50, times=days(400), train=100, pool=False).estimate[100:]
    assert (estimate[y[100:] < 150] > 200).mean() < 0.002


# Savings and sizes


@pytest.mark.parametrize("name", LOSSES)
def test_the_savings_claimed_are_realised(name):
    """Each revision is set against waiting one row and then following the same rule.

    To take out luck, a row's loss is averaged over what the true model expects of it.
    """
    terms, rng = LOSSES[name], np.random.default_rng(10)
    y = 800 + rng.normal(0, 6, (300, 60)).cumsum(axis=0) + rng.normal(0, 8, (300, 60))
    out = bide.track(y, train=80, pool=False, **terms)
    level, P = y.copy(), 18 + np.sqrt(18**2 + 36 * 64)  # the settled variance of the next level
    for t in range(1, 300):
        level[t] = level[t - 1] + P / (P + 64) * (y[t] - level[t - 1])
    coming = level[..., None] + np.sqrt(P + 64) * norm.ppf((np.arange(100) + 0.5) / 100)
    claimed = saved = 0.0
    for t, i in zip(*np.nonzero(out.revised[80:-40]), strict=True):
        t += 80
        claimed, other, saved = claimed + out.saving[t, i], out.held[t - 1, i], saved - terms["switch_cost"]
        while other != out.held[t, i] and t < 298:
            saved += np.mean(loss(terms, other, coming[t, i]) - loss(terms, out.held[t, i], coming[t, i]))
            t += 1
            moves = not out.keep_low[t, i] <= other <= out.keep_high[t, i]
            saved += terms["switch_cost"] * (1.0 * moves - out.revised[t, i])
            other = out.estimate[t, i] if moves else other
    assert saved == pytest.approx(claimed, rel=0.25)


@pytest.mark.parametrize("model", ["given", "level", None])
@pytest.mark.parametrize(("q", "R", "cost", "rows"), [(1, 0.1, 1, 200), (1, 1, 1, 40), (0.1, 1, 1, 100)])
def test_the_size_printed_is_how_often_a_true_value_is_revised(q, R, cost, rows, model):
    rng = np.random.default_rng(rows)
    level = 1000 + rng.normal(0, q**0.5, (rows, 3000)).cumsum(axis=0)
    y, model = (
        level + rng.normal(0, R**0.5, level.shape),
        bide.LocalLevel(q, R) if model == "given" else model,
    )
    out = bide.track(y, cost, model=model, current=level[-1], pool=False)
    shown = ~np.isnan(out.test.size[-1])
    assert shown.mean() > 0.75
    assert out.test.size[-1, shown].mean() == pytest.approx(
        out.revised[-1, shown].mean(), rel=1 / 3, abs=0.01
    )


@pytest.mark.parametrize("option", ["--over 1 --under 5", "--lead 2", "--step 10", "--min 0", "--cover 3"])
def test_a_band_that_is_no_test_has_no_size(run, answers, option):
    line = f"track nile.csv --switch-cost 5000 {option}"
    assert answers(line)[0]["test_size"] is None
    assert "z-test" not in run(line).stdout


def test_a_band_about_a_coming_swing_has_no_size():
    y = np.tile([100.0] * 5 + [300] * 2, 12)[:-2] + np.random.default_rng(0).normal(0, 3, 82)
    assert np.isnan(bide.track(y, 50, times=days(82)).test.size[-1])


# Stock-outs


@few
@given(seed=seeds, zeros=st.integers(2, 10), level=st.integers(30, 10_000))
def test_a_fall_to_exactly_zero_is_a_question_and_each_choice_answers_it(seed, zeros, level):
    units = [*np.random.default_rng(seed).poisson(level, 40), *[0] * zeros]
    frame = pl.DataFrame({"week": days(len(units), 7), "units": units})
    terms = {"switch_cost": level, "summary": True}
    with pytest.raises(bide.DataError, match="stock-out") as asked:
        bide.track(frame, **terms)
    missing, real = (bide.track(frame, **terms, **each.options)["held"][0] for each in asked.value.choices)
    assert missing == pytest.approx(level, rel=0.25)
    assert real < (0.3 if zeros > 2 else 1.2) * level


@few
@given(seed=seeds, mean=st.sampled_from([0.3, 1, 3]))
def test_zeros_among_small_counts_are_no_question(seed, mean):
    units = [*np.random.default_rng(seed).poisson(mean, 40), 0, 0, 0]
    frame = pl.DataFrame({"week": days(43, 7), "units": units})
    assert bide.track(frame, 1, summary=True)["decision"][0] == "publish"


def test_days_that_were_out_of_stock_have_passed():
    """The file ends on a Friday, before the week's peak."""
    units = np.random.default_rng(0).poisson(np.tile([100] * 5 + [400, 100], 20))[:-2]
    units[-2:] = 0
    last = bide.track(pl.DataFrame({"day": days(138), "units": units}), 5, missing="0", summary=True)
    assert (last["time"][0], last["held"][0]) == (days(138)[-1], pytest.approx(400, rel=0.1))
