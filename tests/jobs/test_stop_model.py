"""`bide.stop(model=Bandit(...))` against likelihoods written out with SciPy, on simulated tables."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit, logit

import bide
from bide import Bandit, Bernoulli, Brownian, Poisson

pytestmark = pytest.mark.filterwarnings("ignore:Warning.*neither type fits")

COUNTED = Bandit(Poisson(2), Poisson(1), 1.5, 0.05)
NOISY = Bandit(Brownian(1, 2), Brownian(-1, 2), 0, 0.05)
SIZED = Bandit(Poisson(1.5, {1: 0.4, 3: 0.6}), Poisson(1, {1: 0.7, 3: 0.3}), 2, 0.05)
MIXED = Bandit(Brownian(0.5, 1) + Poisson(0.6, 2), Brownian(0, 1) + Poisson(0.2, 2), 1, 0.05)
DAY = date(2026, 3, 1)


def log_of(rng, groups=3, count=25):
    return pl.DataFrame(
        {
            "shop": np.repeat(list("abc")[:groups], count),
            "t": rng.exponential(0.8, (groups, count)).cumsum(axis=1).ravel(),
            "amount": rng.choice([1.0, 3.0], groups * count),
        }
    )


def totals_of(rng, count=12):
    jumps = 2.0 * (rng.random(2 * count) < 0.4)
    days = np.tile(np.arange(1, count + 1) * 2.0, 2)
    x = rng.normal(0.5, 1.4, 2 * count) + jumps
    frame = pl.DataFrame({"shop": np.repeat(["a", "b"], count), "t": days, "x": x, "jump": jumps})
    return frame.with_columns(path=pl.col("x").cum_sum().over("shop"))


def mixed_density(x, time, drift, rate):
    k = np.arange(60)[:, None]
    return (stats.poisson.pmf(k, rate * time) * stats.norm.pdf(x, drift * time + 2 * k, time**0.5)).sum(0)


@pytest.mark.parametrize("seed", range(3))
def test_a_log_with_amounts_has_the_compound_poisson_likelihood(seed):
    rng = np.random.default_rng(seed)
    rates, prior = (rng.uniform(1.2, 2), rng.uniform(0.5, 1.2)), rng.uniform(0.2, 0.8)
    laws = stats.gamma(rng.uniform(2, 3), scale=1.5), stats.expon(scale=rng.uniform(1, 2))
    good, bad = map(Poisson, rates, laws)
    model = Bandit(good, bad, (good.mean + bad.mean) / 2, 0.1)
    log = log_of(rng).with_columns(amount=rng.exponential(2, 75)).sample(fraction=1, shuffle=True, seed=seed)
    asked = {"model": model, "events": "t", "value": "amount", "by": "shop", "since": 0, "prior": prior}
    found, rows = bide.stop(log, until=50, **asked), bide.stop(log, summary=False, **asked)
    for row in found.iter_rows(named=True):
        own = log.filter(shop=row["shop"]).sort("t")
        t, h = own["t"].to_numpy(), own["amount"].to_numpy()
        each = [
            stats.poisson.logpmf(len(t), r * 50) + f.logpdf(h).sum() for r, f in zip(rates, laws, strict=True)
        ]
        assert row["log_odds"] == pytest.approx(logit(prior) + each[0] - each[1], abs=1e-7)
        assert row["cutoff"] == model.cutoff
        expected = model.posterior(t, events=t, sizes=h, prior=prior).belief
        assert rows.filter(shop=row["shop"]).sort("t")["belief"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_totals_have_the_likelihood_of_a_mixture_and_the_cutoff_for_totals(seed):
    rng = np.random.default_rng(seed)
    drift, rates = rng.uniform(0.1, 0.8), (rng.uniform(0.4, 0.8), rng.uniform(0.1, 0.3))
    good, bad = Brownian(drift, 1) + Poisson(rates[0], 2), Brownian(0, 1) + Poisson(rates[1], 2)
    model, table = Bandit(good, bad, 0.8, 0.05), totals_of(rng).filter(shop="a")
    x = table["x"].to_numpy()
    expected = np.cumsum(np.log(mixed_density(x, 2, drift, rates[0]) / mixed_density(x, 2, 0, rates[1])))
    cutoff = Bandit(good, bad, 0.8, 0.05, review=2, sees="totals").cutoff
    for columns in ({"value": "x"}, {"value": "path", "cumulative": True, "since": 0}):
        rows = bide.stop(table.reverse(), model=model, time="t", summary=False, **columns).reverse()
        assert rows["log_odds"].to_numpy() == pytest.approx(expected, abs=1e-6)
        assert rows["cutoff"].to_numpy() == pytest.approx(cutoff)
    assert model.posterior(table["t"], table["path"]).log_odds == pytest.approx(expected, abs=1e-6)
    assert cutoff > model.cutoff


def test_a_path_with_its_jumps():
    table = totals_of(np.random.default_rng(1)).filter(shop="a")
    rest, count = (table["x"] - table["jump"]).to_numpy(), (table["jump"] > 0).to_numpy()
    good = stats.norm.logpdf(rest, 1, 2**0.5) + stats.poisson.logpmf(count, 1.2)
    expected = np.cumsum(good - stats.norm.logpdf(rest, 0, 2**0.5) - stats.poisson.logpmf(count, 0.4))
    blank = table.with_columns(pl.col("jump").replace(0, None))
    asked = {"model": MIXED, "time": "t", "jumps": "jump"}
    path = {"value": "path", "cumulative": True}
    for frame, columns in ((table, {"value": "x"}), (blank, path | {"since": 0})):
        rows = bide.stop(frame, summary=False, **asked, **columns)
        assert rows["log_odds"].to_numpy() == pytest.approx(expected)
        assert rows["cutoff"][-1] == MIXED.cutoff
    # Without a start, the first point is only the origin, whatever its level. A blank point is bridged.
    moved = table.with_columns(path=pl.when(pl.col("t") != 8).then(pl.col("path") + 100))
    assert bide.stop(moved, **asked, **path)["log_odds"][0] == pytest.approx(expected[-1] - expected[0])
    # A second jump in a period takes a row of its own.
    more = pl.concat([table[3].with_columns(x=2.0, jump=2.0), table])
    assert bide.stop(more, value="x", **asked)["log_odds"][0] == pytest.approx(expected[-1] + np.log(3))


@pytest.mark.parametrize("columns", [{}, {"jumps": "jump"}])
def test_rows_show_different_sigmas_only_gradually(columns):
    x = np.random.default_rng(6).normal(0, 2, 8)
    model = Bandit(Brownian(1, 2.001), Brownian(-1, 2), 0, 0.05)
    row = bide.stop(pl.DataFrame({"x": x, "jump": 0 * x}), model=model, value="x", time="none", **columns)
    expected = (stats.norm.logpdf(x, 1, 2.001) - stats.norm.logpdf(x, -1, 2)).sum()
    assert row["log_odds"][0] == pytest.approx(expected)
    assert row["cutoff"][0] == pytest.approx(Bandit(NOISY.good, NOISY.bad, 0, 0.05, 1).cutoff, rel=0.01)


def test_counts_and_successes():
    table = pl.DataFrame({"t": [1, 2, 3, 5], "k": [3, 0, 2, 1], "n": [5, 4, 6, 5]})
    k, n = table["k"].to_numpy(), table["n"].to_numpy()
    model = Bandit(Poisson(2, 10), Poisson(1, 10), 15, 0.05)
    for time, columns in ((1, {}), (n, {"exposure": "n"})):
        row = bide.stop(table, model=model, time="t", counts="k", **columns).row(0, named=True)
        expected = (stats.poisson.logpmf(k, 2 * time) - stats.poisson.logpmf(k, time)).sum()
        assert row["log_odds"] == pytest.approx(expected)
        assert row["cutoff"] == pytest.approx(Bandit(model.good, model.bad, 15, 0.05, np.mean(time)).cutoff)
    model = Bandit(Bernoulli(0.6), Bernoulli(0.3), 0.45, 0.01)
    row = bide.stop(table, model=model, time="t", successes="k", trials="n").row(0, named=True)
    expected = (stats.binom.logpmf(k, n, 0.6) - stats.binom.logpmf(k, n, 0.3)).sum()
    assert row["log_odds"] == pytest.approx(expected)
    assert row["cutoff"] == pytest.approx(Bandit(model.good, model.bad, 0.45, 0.01, 5).cutoff)


@pytest.mark.parametrize(("trials", "reviews"), [([1, 0, 0, 0, 0], (1, 1)), ([2, 3, 2, 3], (2, 3))])
def test_a_part_of_a_trial_a_period_leaves_the_discount_for_each_trial_alone(trials, reviews):
    table = pl.DataFrame({"t": range(len(trials)), "k": 0, "n": trials})
    terms = (Bernoulli(0.6), Bernoulli(0.4), 0.5, 0.01)
    cutoff = bide.stop(table, model=Bandit(*terms), time="t", successes="k", trials="n")["cutoff"][0]
    assert Bandit(*terms, reviews[0]).cutoff <= cutoff <= Bandit(*terms, reviews[1]).cutoff


def test_the_unit_of_time_is_a_day_unless_a_period_is_given():
    log = pl.DataFrame({"day": [DAY + timedelta(d) for d in (0, 0, 7, 21)]})
    for period, time in ((None, 28), ("1w", 4)):
        row = bide.stop(log, model=COUNTED, events="day", until="2026-03-29", period=period, worth=3)
        assert row["log_odds"][0] == pytest.approx(2 * np.log(2) - time)  # the first day starts the clock
        assert row["worth"][0] == pytest.approx(3 * (COUNTED.value(row["belief"][0]) - 1.5) / 0.05)
    months = pl.DataFrame({"month": ["2026-01", "2026-02", "2026-03"], "x": [1.0, -2.0, 4.0]})
    row = bide.stop(months, model=NOISY, value="x", period="1y").row(0, named=True)
    assert (row["size"], row["log_odds"]) == pytest.approx((0.25, 1.5))
    assert row["cutoff"] == pytest.approx(Bandit(NOISY.good, NOISY.bad, 0, 0.05, 1 / 12).cutoff)


@pytest.mark.parametrize("review", [None, 2.5])
def test_a_stop_in_the_quiet_between_events_is_found(review):
    t = np.r_[1, np.linspace(12, 13, 30)]
    row = bide.stop(pl.DataFrame({"t": t}), model=COUNTED, events="t", since=0, review=review)
    grid = np.arange(0, 13, review or 1e-4)
    belief = expit(np.log(2) * np.searchsorted(t, grid, "right") - grid)
    cutoff = Bandit(COUNTED.good, COUNTED.bad, 1.5, 0.05, review).cutoff
    assert (row["decision"][0], row["cutoff"][0]) == ("continue", pytest.approx(cutoff))
    assert row["crossed_at"][0] == pytest.approx(grid[np.argmax(belief <= cutoff)], abs=2e-4)


@pytest.mark.parametrize(
    "asked",
    [
        {"model": SIZED, "events": "t", "value": "amount", "until": 60},
        {"model": MIXED, "time": "t", "value": "x"},
        {"model": MIXED, "time": "t", "value": "x", "jumps": "jump"},
        {"model": MIXED, "time": "t", "value": "path", "jumps": "jump", "cumulative": True},
    ],
)
def test_nightly_runs_equal_one_long_run(asked, tmp_path):
    table = (log_of if "events" in asked else totals_of)(np.random.default_rng(2))
    asked = asked | {"by": "shop", "state": tmp_path / "state.json"}
    for start, end in ((0, 2), (2, 9), (9, 60)):
        found = bide.stop(table.filter(pl.col("t").is_between(start, end, "right")), **asked)
    for again, whole in zip(found.rows(), bide.stop(table, **asked | {"state": None}).rows(), strict=True):
        assert again == pytest.approx(whole)
    with pytest.raises(bide.StateError, match="model"):
        bide.stop(table, **asked | {"model": COUNTED})


def test_state_knows_a_model_by_its_numbers(tmp_path):
    def run(scale):
        model = Bandit(Poisson(2, stats.expon(scale=scale)), Poisson(1, stats.expon()), 1, 0.1, None, (2, 0))
        log = pl.DataFrame({"t": [1.0, 2.0], "amount": [1.0, 2.0]})
        return bide.stop(log, model=model, events="t", value="amount", state=tmp_path / "state.json")

    assert run(2).equals(run(2))
    with pytest.raises(bide.StateError, match="model"):
        run(3)


def test_dask_and_a_stopper_agree_with_a_frame():
    dd = pytest.importorskip("dask.dataframe")
    table = totals_of(np.random.default_rng(3))
    asked = {"model": NOISY, "time": "t", "value": "x", "by": "shop"}
    expected = bide.stop(table, **asked)
    found = bide.stop(dd.from_pandas(table.to_pandas(), 2), **asked).compute(scheduler="sync")
    assert found.sort_values("shop")["belief"].tolist() == pytest.approx(expected["belief"].to_list())
    stopper = bide.Stopper(model=NOISY)
    last = [stopper.update(x, time=t) for t, x in table.filter(shop="a")["t", "x"].rows()][-1]
    assert (last.belief, last.cutoff) == pytest.approx(expected["belief", "cutoff"].row(0))


@pytest.mark.parametrize(
    ("columns", "t", "x", "why"),
    [
        ({"model": SIZED, "events": "t"}, [1, 2, 3, 4], [1, 3, 2, 1], "rule out both"),
        ({"model": COUNTED, "time": "t"}, [1, 2, 3, 4], [1, 3, 2.5, 1], "rule out both"),
        ({"model": COUNTED, "time": "t"}, [1, 2, 3, 4.5], [1, 3, 0, 1], "not whole periods"),
    ],
)
def test_an_impossible_group_does_not_spoil_the_others(columns, t, x, why):
    table = pl.DataFrame(
        {"shop": list("aaaabbbb"), "t": np.r_[t, 1.0, 2, 3, 4], "x": np.r_[x, 1.0, 3, 3, 1]},
    )
    with pytest.warns(UserWarning, match=f"No answer for.*{why}"):
        found = bide.stop(table, value="x", by="shop", **columns)
    assert found["decision"][0] is None
    assert found["belief"][1] == bide.stop(table[4:], value="x", **columns)["belief"][0]


@pytest.mark.filterwarnings("ignore:There are warnings for")
def test_a_warning_comes_when_neither_type_fits_and_seldom_otherwise():
    rng = np.random.default_rng(4)

    def warned(x):
        frame = pl.DataFrame({"g": np.repeat(np.arange(100), 40), "x": x})
        return bide.stop(frame, model=NOISY, value="x", by="g", time="none")["warning"].count()

    assert warned(rng.normal(1, 2, 4000)) == 0
    assert warned(rng.normal(4, 2, 4000)) == warned(rng.normal(1, 6, 4000)) == 100
    with pytest.warns(UserWarning, match="neither type fits"):
        bide.stop(pl.DataFrame({"t": np.arange(200) / 10}), model=COUNTED, events="t")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"value": "x", "good": 1}, "leave out good"),
        ({"value": "x", "horizon": 9}, "leave out horizon"),
        ({"value": "x", "lift": 0.1}, "not go with lift"),
        ({"value": "x", "may_change": 0.1}, "not go with may_change"),
        ({"value": "x", "since": 0}, "since needs events or cumulative"),
        ({"value": "x", "model": "auto"}, "must be a Bandit"),
        ({"value": "x", "model": Bandit(Poisson([2, 3]), Poisson(1), 1.5, 0.1)}, "not a sweep"),
        ({"events": "t"}, "not all of one size"),
        ({"events": "t", "value": "x", "since": 2}, "after the first row"),
        ({"events": "t", "value": "gap"}, "Fill in its amount"),
        ({"events": "t", "model": MIXED}, "differ between jumps"),
        ({"successes": "x"}, "Bernoulli"),
        ({"model": NOISY, "value": "gap", "where": "t=2", "blank": "skip"}, "no readings"),
    ],
)
def test_what_cannot_be_meant_is_refused(asked, message):
    table = pl.DataFrame({"t": [1, 2, 3], "x": [1, 1, 1], "gap": [1, None, 1]})
    with pytest.raises(bide.BideError, match=message):
        bide.stop(table, **{"model": SIZED} | asked)


def test_a_plot_shows_the_belief_between_events_too():
    log = log_of(np.random.default_rng(5))
    asked = {"model": SIZED, "events": "t", "value": "amount", "by": "shop", "since": 0}
    ax = bide.plot_stop(log, "b", Figure().subplots(), **asked)
    lines, own = {line.get_label(): line for line in ax.lines}, log.filter(shop="b")
    t, belief = lines["belief"].get_data()
    quiet = ~np.isin(t, own["t"])
    expected = SIZED.posterior(t[quiet], events=own["t"], sizes=own["amount"]).belief
    assert belief[quiet] == pytest.approx(expected)
    assert set(lines["stop at or below"].get_ydata()) == {SIZED.cutoff}
    with pytest.raises(bide.DataError, match="which one to draw"):
        bide.plot_stop(log, **asked)


def test_a_plot_of_dated_events_falls_within_each_day():
    log = pl.DataFrame({"day": [DAY, DAY + timedelta(3)]})
    ax = bide.plot_stop(log, ax=Figure().subplots(), model=COUNTED, events="day")
    t, belief = (column[:-1] for column in ax.lines[1].get_data())
    assert logit(belief) == pytest.approx((np.datetime64(DAY) - t) / np.timedelta64(1, "D"), abs=1e-6)
