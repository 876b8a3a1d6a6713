"""--given, on simulated data. Every test runs the one pair of learner and decider, which compiles once."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide
from bide._text import quoted
from bide.filtering.given import terms
from bide.filtering.given.regression import _KEPT, learn

SERIES, ROWS = 30, 120
COLUMNS = {"time": "t", "value": "y"}


def long(y, **columns):
    count, rows = np.atleast_2d(y).shape
    keys = {"sku": np.repeat(np.arange(count), rows), "t": np.tile(np.arange(rows), count)}
    return pl.DataFrame(keys | {name: x.ravel() for name, x in {"y": y, **columns}.items()}, nan_to_null=True)


def noise(seed):
    return np.random.default_rng(seed).normal(size=(SERIES, ROWS))


def shop(rows=160, seed=0):
    """Demand falls as the square of the price, and doubles at a fair."""
    rng = np.random.default_rng(seed)
    price, fair = rng.choice([3.0, 3.0, 2.5, 2.0], rows), rng.random(rows) < 0.15
    mean = 900 / price**2 * (1 + fair)
    frame = long(mean * np.exp(0.03 * rng.normal(size=rows)), price=price, fair=fair, mean=mean)
    return frame.with_columns(event=pl.when("fair").then(pl.lit("Fair"))).drop("sku")


def as_of(frame, rows, first=0, ahead=5):
    return frame.with_columns(pl.when(pl.col("t") < rows).then("y"))[first : rows + ahead]


def track(frame, given="price,event", switch_cost=20, **options):
    return bide.track(frame, switch_cost, given=given, **COLUMNS | options)


def cost(frame, train, **options):
    out = track(frame, switch_cost=1, by="sku", train=train, **options)
    held, y = (out[name].to_numpy().reshape(SERIES, ROWS) for name in ("held", "y"))
    return total(held, y, train)


def total(held, y, train):
    return ((y[:, train + 1 :] - held[:, train:-1]) ** 2).sum() + (np.diff(held[:, train:-1]) != 0).sum()


def banded(forecast, width):
    held = np.roll(forecast, -1, axis=1)
    for t in range(1, ROWS):
        held[:, t] = np.where(abs(held[:, t] - held[:, t - 1]) > width, held[:, t], held[:, t - 1])
    return held


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, -7), (-1e6, 0)])
@pytest.mark.parametrize("drifts", [True, False])
def test_a_good_forecast_is_followed_from_early_on(scale, shift, drifts):
    forecast = 200 + (2 * noise(1).cumsum(axis=1) if drifts else 5 * noise(1))
    y = forecast + noise(2)
    best = min(total(banded(forecast, width), y, 12) for width in np.geomspace(0.1, 3, 10))
    assert cost(long(y, f=scale * forecast + shift), 12, given="f") < 1.08 * best


@pytest.mark.parametrize("column", [1e6 * noise(3), noise(3).cumsum(axis=1), noise(3) > 1, 0 * noise(3)])
def test_a_useless_column_is_ignored(column):
    frame = long(50 + noise(4).cumsum(axis=1) / 2 + noise(5), x=column)
    # --given turns off learning across series, so the run without it must too.
    assert cost(frame, 40, given="x") < 1.03 * cost(frame, 40, given=(), pool=False)


def test_the_sums_are_those_of_least_squares_about_a_random_walk():
    rng, rows, drift = np.random.default_rng(0), 30, 0.3
    x, y, times = rng.normal(size=rows), rng.normal(size=rows), rng.integers(1, 4, rows).cumsum() * 1.0
    fit, table = np.zeros(1, terms.FIT)[0], np.zeros(terms.PRODUCTS + 1)
    fit["columns"] = fit["terms"] = fit["room"] = 1
    fit["floor"], fit["level"], fit["drift"], table[terms.CODE] = np.nan, np.nan, drift, terms.NUMBER
    for t in range(rows):
        learn(fit, table, terms.GivenRows(times, x[:, None], np.full((rows, 1), np.nan)), t, y[t])
    moves = np.diff(np.eye(rows), axis=0)
    white = np.linalg.solve(np.linalg.cholesky(moves @ moves.T + drift * np.diag(np.diff(times))), moves)
    weights = _KEPT ** np.arange(rows - 1)[::-1]
    assert table[terms.PRODUCT] == pytest.approx(weights @ ((white @ x) * (white @ y)))
    assert table[terms.PRODUCTS] == pytest.approx(weights @ (white @ x) ** 2)


@pytest.mark.parametrize("fair", ["fair", "event", "word", "one", "name"])
def test_effects_multiply_however_a_flag_is_written(fair):
    frame = shop().with_columns(
        word=pl.when("fair").then(pl.lit("yes")).otherwise(pl.lit("no")),
        one=pl.when("fair").then(1),
        name=pl.when("fair").then(pl.lit("Y")).otherwise(pl.lit("N")),
    )
    estimate = track(frame, ["price", fair], train=40)["estimate"].to_numpy()
    assert estimate[60:-1] == pytest.approx(frame["mean"].to_numpy()[61:], rel=0.05)


def test_the_description_says_what_each_column_does():
    frame = shop().with_columns(one=1, more=100 - 20 * pl.col("price") + noise(0).ravel()[:160] / 10)
    found = track(frame, "price,event,one", summary=True)["model"][0]
    assert "price (-2% for each 1% more), event (+" in found
    assert found.endswith("one (no clear effect)")
    below_zero = frame.with_columns(y=pl.col("more") - 50)
    assert "price (-20 for each 1 more)" in track(below_zero, "price", summary=True)["model"][0]


@pytest.mark.filterwarnings("ignore:.*not been learnt from")
@settings(max_examples=8)
@given(st.integers(20, 150), st.integers(0, 5))
def test_no_later_reading_changes_a_decision(rows, seed):
    frame = shop(seed=seed)
    whole, early = (track(x, train=20, switch_cost=5000) for x in (frame, as_of(frame, rows, ahead=160)))
    assert whole[:rows].equals(early[:rows])


def test_a_row_counts_at_its_own_time_and_an_absent_one_is_usual():
    frame = as_of(shop(), 150).with_columns(
        price=pl.when(pl.col("t") == 151).then(2.0).when(pl.col("t") >= 150).then(3.0).otherwise("price"),
        event=pl.when(pl.col("t") < 150).then("event"),
    )
    estimates = [track(x, summary=True)["estimate"][0] for x in (frame, frame.filter(pl.col("t") != 150))]
    assert estimates[0] == pytest.approx(100, rel=0.03)
    assert estimates[1] == pytest.approx(frame["mean"][110:150].mean(), rel=0.15)


@pytest.mark.parametrize("row", [0, 1, 4, 70])
def test_a_glitch_does_not_hide_an_effect(row):
    frame = as_of(shop(), 150).with_columns(y=pl.when(pl.col("t") == row).then(1e9).otherwise("y"))
    assert track(frame, summary=True)["estimate"][0] == pytest.approx(frame["mean"][150], rel=0.05)
    assert "no clear effect" not in track(frame, summary=True)["model"][0]


def test_a_slip_in_a_planned_price_does_not_explode():
    frame = as_of(shop(), 150).with_columns(price=pl.when(pl.col("t") == 150).then(1e-4).otherwise("price"))
    with pytest.warns(UserWarning, match=r"price for 150 \(0.0001\) .* capped"):
        assert track(frame, summary=True)["estimate"][0] < 2 * frame["y"].max()


@pytest.mark.parametrize(("centre", "scale"), [(100, 1), (100, 1e-3), (0, 1)])
def test_a_proven_forecast_is_followed_beyond_its_range(centre, scale):
    forecast = centre + 15 * noise(1)[0]
    y = forecast + noise(2)[0] * (forecast / 100 if centre else 1)
    forecast[100:] = 1000
    last = track(as_of(long(y, f=scale * forecast), 100), "f", summary=True)
    assert last["estimate"][0] == pytest.approx(1000, rel=0.08)
    assert last["warning"][0] is None


@pytest.mark.parametrize(
    ("column", "entry", "words"),
    [("event", "strike", "strike.* not been learnt"), ("price", None, "is blank")],
)
def test_a_planned_entry_that_cannot_be_used_gets_a_warning(column, entry, words):
    changed = pl.when(pl.col("t") == 151).then(pl.lit(entry)).otherwise(column).alias(column)
    with pytest.warns(UserWarning, match=f"{column} for 151.*{words}"):
        track(as_of(shop(), 150).with_columns(changed), summary=True)


def test_the_command_sums_up_each_column_over_groups(run):
    shops = [as_of(shop(seed=i), 150).with_columns(sku=i, one=1) for i in range(3)]
    pl.concat(shops).write_csv("shops.csv")
    output = run(
        "track shops.csv --by sku --time t --value y --given price,event,one --switch-cost 20"
    ).output
    assert "price had a clear effect in 3 of the 3 series, typically -2% for each 1% more." in output
    assert f"% for {quoted('fair')}." in output
    assert "one had no clear effect in any of the 3 series." in output
    assert "none missing; looked ahead at 15 rows" in output


def test_a_value_far_below_the_band_and_the_readings_is_shown_as_0(run):
    long(np.r_[np.random.default_rng(0).poisson(5, 100), np.zeros(56)]).write_csv("dead.csv")
    assert "Publish y at 0 " in run("track dead.csv --time t --value y --switch-cost 2").output
    long(1e-9 * (5 + noise(0)[0] / 100)).write_csv("tiny.csv")
    assert "Publish y at 0.00000000" in run("track tiny.csv --time t --value y --switch-cost 2").output


@pytest.mark.filterwarnings("ignore:.*not been learnt from")
@pytest.mark.parametrize("whole", [True, False])
def test_nightly_runs_equal_one_long_run(tmp_path, whole):
    frame, first = shop(), 0
    for rows in (4, 12, 30, 31, 90):
        night = as_of(frame, rows, 0 if whole else first)
        last = track(night, train=20, state=tmp_path / "s.json", summary=True)
        first = rows
    once = track(as_of(frame, 90), train=20, summary=True)
    assert last["estimate"][0] == pytest.approx(once["estimate"][0], rel=1e-12)
    assert last["model"][0] == once["model"][0]
    with pytest.raises(bide.StateError, match="price"):
        track(night, "price", train=20, state=tmp_path / "s.json")


def test_a_changed_plan_reopens_the_decision(tmp_path):
    def night(price):
        planned = pl.when(pl.col("t") >= 150).then(price).otherwise("price")
        frame = as_of(shop(), 150).with_columns(price=planned, event=pl.when(pl.col("t") < 150).then("event"))
        return track(frame, state=tmp_path / "s.json", summary=True)["held"][0]

    assert [night(3.0), night(2.0), night(2.0)] == pytest.approx([100, 225, 225], rel=0.03)


def test_the_command_guesses_around_given_columns_and_says_what_lies_ahead(run):
    frame = shop().select(week="t", price="price", y="y", event="event", t="t")
    line = "track shop.csv --given price,event --switch-cost 20"
    as_of(frame, 150).drop("t").write_csv("shop.csv")
    assert "rows of y from" in (output := run(line).output)
    assert "looked ahead at 5 rows" in output
    frame.drop("t").write_csv("shop.csv")
    assert "no row follows the last reading" in run(line).output


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"given": "y"}, "the value to track"),
        ({"given": "t"}, "the time"),
        ({"given": "dozens"}, "again, in the same or other units"),
        ({"given": "price,Price"}, "twice"),
        ({"given": "typed"}, "not a number"),
        ({"exact": True}, "cannot go with given"),
    ],
)
def test_what_cannot_be_given_is_refused(options, words):
    typed = pl.when(pl.col("t") == 9).then(pl.lit("tbc")).otherwise(pl.col("price").cast(str))
    with pytest.raises((bide.DataError, bide.ModelError), match=words):
        track(shop().with_columns(dozens=pl.col("y") / 12, typed=typed), **options)


def test_an_array_has_no_columns_to_give():
    with pytest.raises(bide.ModelError, match="goes with a frame"):
        bide.track(np.arange(9.0), 1, given="price")


def test_a_revision_that_the_floor_forces_claims_no_saving():
    readings = [0.2, 0.0, 0.1]
    model = bide.LocalLevel(1, 1)
    out = bide.track(readings, 100, model=model, current=-0.5)
    step = bide.Tracker(model, 100, current=-0.5).update(0.2)
    assert out.revised[-1]
    assert step.revised
    assert np.isnan([out.saving[-1], step.saving]).all()
