"""`stop` on repeated users, ratios and covariates, against plain NumPy on simulated tables."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide

AB = {"arm": "arm", "control": "A", "lift": "5%", "horizon": 1e6, "summary": True}
DAILY = AB | {"horizon": "1y"}


def stop(frame, base=AB, **options):
    return bide.stop(frame, **base | options).row(0, named=True)


def users(seed=0, n=2000, effect=0.3):
    rng = np.random.default_rng(seed)
    treated = rng.permutation(n) % 2 == 1
    before, age = rng.normal(10, 3, n), rng.normal(40, 9, n)
    tier = rng.choice(["gold", "plain", "silver"], n)
    return pl.DataFrame(
        {
            "user_id": np.arange(n),
            "arm": np.where(treated, "B", "A"),
            "before": before,
            "age": age,
            "tier": tier,
            "spend": before + age / 10 + 2 * (tier == "gold") + effect * treated + rng.normal(0, 1, n),
        }
    )


def visits(seed=0, n=600):
    """Each user comes one to five times, and has a click rate of their own."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(n), rng.integers(1, 6, n)))
    rate, views = rng.beta(2, 6, n)[who], rng.integers(1, 9, len(who))
    return users(seed, n)[who].with_columns(
        spend=pl.col("spend") + rng.normal(0, 1, len(who)),
        views=views,
        clicks=rng.binomial(views, rate),
        bought=rng.binomial(1, rate),
    )


def panel(days, n=400, effect=0.0):
    rng, people = np.random.default_rng(5), users(1, n, effect)
    return pl.concat(
        people.with_columns(day=pl.date(2026, 3, day + 1), spend=pl.col("spend") + rng.normal(0, 1, n))
        for day in range(days)
    )


def difference(frame, y, n=None):
    """Of the arms' totals over their sizes, with its standard error by the delta method."""
    means, variance = [], 0.0
    for arm in "AB":
        own = frame["arm"].to_numpy() == arm
        total, size = np.asarray(y)[own], np.ones(own.sum()) if n is None else np.asarray(n)[own]
        means.append(total.sum() / size.sum())
        variance += np.var(total - means[-1] * size, ddof=1) / own.sum() / size.mean() ** 2
    return means[1] - means[0], np.sqrt(variance), means[0]


def residual(y, columns, n=None):
    y, X = np.asarray(y, float), np.column_stack(columns).astype(float)
    n = np.ones(len(y)) if n is None else np.asarray(n)
    X -= X.mean(axis=0)
    return y - X @ np.linalg.lstsq(X, y - n * y.sum() / n.sum())[0]


def agrees(frame, oracle, **options):
    effect, error, baseline = oracle
    found = stop(frame, absolute=True, lift=1, **options)
    assert found["observed"] == pytest.approx(effect, rel=1e-8)
    assert found["standard_error"] == pytest.approx(error, rel=0.005)
    assert stop(frame, **options)["observed"] == pytest.approx(effect / baseline, rel=1e-8)


def by_user(frame):
    sums = pl.col("spend", "views", "clicks", "bought").sum()
    return frame.group_by("user_id", "arm", "before").agg(sums, rows=pl.len())


@pytest.mark.parametrize(
    ("options", "total", "size"),
    [
        ({"value": "spend"}, "spend", None),
        ({"counts": "clicks"}, "clicks", None),
        ({"successes": "bought"}, "bought", "rows"),
        ({"successes": "clicks", "trials": "views"}, "clicks", "views"),
        ({"counts": "clicks", "exposure": "views"}, "clicks", "views"),
        ({"value": "spend", "trials": "views"}, "spend", "views"),
    ],
)
@pytest.mark.filterwarnings("ignore:Warning")
def test_a_units_rows_are_added_into_one(options, total, size):
    rows = visits()
    sums = by_user(rows)
    n = size and sums[size]
    agrees(rows, difference(sums, sums[total], n), unit="user_id", **options)
    y = residual(sums[total], [sums["before"]], n)
    agrees(rows, difference(sums, y, n), unit="user_id", covariate="before", **options)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([{"unit": "user_id"}, {"unit": "none"}]))
@pytest.mark.filterwarnings("ignore:Warning")
def test_the_order_of_undated_rows_does_not_matter(seed, unit):
    rows = visits(seed, 80).drop("tier")
    options = {"value": "spend", "trials": "views", "horizon": 1000, "cumulative": False} | unit
    one, other = stop(rows, **options), stop(rows.sort("arm", "spend"), **options)
    for field in ("observed", "belief", "low", "upper_edge"):
        assert one[field] == pytest.approx(other[field], rel=1e-6, abs=1e-9)


def test_no_undated_row_is_dropped():
    rows = pl.DataFrame({"arm": [*"AAAB"], "n": [10_000] * 4, "orders": [900, 1100, 1000, 1050]})
    assert stop(rows, successes="orders", trials="n", split=0.25)["observed"] == pytest.approx(0.05)


def test_users_with_trials_at_their_own_times_are_compared_within_days():
    rows = by_user(visits()).sort("user_id")
    timed = rows.with_columns(time=pl.datetime(2026, 3, 2) + pl.duration(seconds=pl.col("user_id")))
    effect, _, baseline = difference(rows, rows["clicks"], rows["views"])
    found = stop(timed, DAILY, successes="clicks", trials="views")
    assert found["observed"] == pytest.approx(effect / baseline)


def test_users_who_all_came_on_the_first_day_get_a_verdict_at_the_tests_real_pace():
    rows = panel(20, effect=2.0)
    options = {"value": "spend", "unit": "user_id", "lift": "10%"}
    found = stop(rows, DAILY, **options)
    assert (found["decision"], found["review"]) == ("adopt", 1)
    assert str(found["crossed_at"]) == "2026-03-20"  # no earlier day knew these totals
    # Stopping forgoes the effect on a day's spend, for a year.
    daily = rows.filter(arm="A")["spend"].mean() * 400
    assert found["loss_if_stop"] == pytest.approx(found["effect"] * daily * 365, rel=0.05)
    path = bide.stop(rows, **DAILY | options | {"summary": False})
    assert path["decision"].to_list() == [None] * (rows.height - 400) + ["adopt"] * 400


def test_a_unit_is_in_one_arm_of_each_experiment():
    rows = visits()
    moved = rows.filter(arm="B")[:30].with_columns(arm=pl.lit("C"))
    with pytest.raises(bide.DataError, match="A unit stays in one arm"):
        stop(pl.concat([rows, moved]), value="spend", unit="user_id")
    both = pl.concat([rows.with_columns(test=1), visits(1).with_columns(test=2)])
    found = stop(both, value="spend", unit="user_id", by="test")
    assert found["belief"] == pytest.approx(stop(rows, value="spend", unit="user_id")["belief"])


def test_blank_rows_add_nothing_to_a_unit():
    rows = visits()
    blanks = rows[:50].with_columns(spend=pl.lit(None, pl.Float64))
    options = {"value": "spend", "unit": "user_id", "blank": "skip"}
    assert stop(pl.concat([blanks, rows]), **options)["low"] == pytest.approx(stop(rows, **options)["low"])


@pytest.mark.parametrize("name", ["user_id", "who"])
@pytest.mark.parametrize("kind", [pl.Int64, pl.String])
def test_ids_that_repeat_within_arms_draw_a_question(name, kind):
    for rows, base in ((visits(), AB), (panel(5), DAILY)):
        rows = rows.cast({"user_id": kind}).rename({"user_id": name})
        with pytest.raises(bide.DataError, match=f'add unit="{name}".* unit="none"'):
            stop(rows, base, value="spend")
        assert stop(rows, base, value="spend", unit="none")["size"] == rows.height


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([0.05, 0.5]), st.sampled_from([200, 3000]))
@pytest.mark.filterwarnings("ignore:Warning")
def test_segments_and_measures_draw_no_question(seed, split, n):
    rng = np.random.default_rng(seed)
    treated = rng.permutation(n) < split * n
    rows = users(seed, n).with_columns(
        arm=np.where(treated, "B", "A"),
        label=np.where(treated, "new", "old"),
        country=np.char.add("c", rng.zipf(1.5, n).clip(max=200).astype(str)),
        recency=rng.integers(1, 13, n),
        cents=rng.integers(0, 5 * n, n),
        sessions=rng.poisson(np.where(treated, 300, 2700)),
    )
    assert stop(rows, value="spend", split=split)["size"] == n


def test_covariates_are_regressed_out():
    rows = users()
    y = residual(
        rows["spend"], [rows["before"], rows["age"], rows["tier"] == "gold", rows["tier"] == "plain"]
    )
    agrees(rows, difference(rows, y), value="spend", covariate=["before", "age", "tier"])


def test_constant_collinear_and_missing_covariates_lose_no_row():
    rows = users().with_columns(age=pl.when(pl.col("user_id") % 7 > 0).then("age"))
    rows = rows.with_columns(one=1, twice=2 * pl.col("before") + 1e6, blank=pl.lit(None, pl.Float64))
    y = residual(rows["spend"], [rows["before"], rows["age"].fill_null(0), rows["age"].is_null()])
    agrees(rows, difference(rows, y), value="spend", covariate=["before", "twice", "one", "age", "blank"])


def test_columns_of_any_type_are_covariates_or_are_left_alone():
    rows = users().with_columns(
        tenure=pl.duration(seconds=(1000 * pl.col("before")).cast(int)),
        tier=pl.col("tier").cast(pl.Categorical),
        tags=pl.concat_list("age"),
    )
    plain = residual(rows["spend"], [rows["tenure"].dt.total_seconds()])
    agrees(rows, difference(rows, plain), value="spend", covariate="tenure", time="none")
    agrees(rows, difference(rows, rows["spend"]), value="spend", time="none")


def test_a_few_units_are_not_overfitted():
    rows = users(n=12)
    assert stop(rows, value="spend", covariate=["before", "age"])["low"] == pytest.approx(
        stop(rows, value="spend")["low"]
    )


def test_a_covariate_that_the_test_changed_is_refused():
    rows = users().with_columns(after=pl.col("age") + 5 * (pl.col("arm") == "B"))
    for name in ("after", "spend"):
        with pytest.raises(bide.DataError, match="not known before"):
            stop(rows, value="spend", covariate=name)
    with pytest.raises(bide.DataError, match="one value for each unit"):
        stop(visits(), value="spend", unit="user_id", covariate="views")


def test_a_value_over_no_trials_is_not_lost():
    rows = users().with_columns(n=pl.col("user_id") % 5)
    found = stop(rows, value="spend", trials="n")
    treated = rows.filter(arm="B")
    assert found["treatment_mean"] == pytest.approx(treated["spend"].sum() / treated["n"].sum())
    assert found["observed"] == pytest.approx(found["treatment_mean"] / found["control_mean"] - 1)


@pytest.mark.parametrize("about", [{"unit": "user_id"}, {"unit": "none", "covariate": "before"}])
def test_saved_state_needs_the_whole_history(tmp_path, about):
    rows, options = panel(6), DAILY | {"value": "spend", "state": tmp_path / "s.json"} | about
    stop(rows[:1200], options)
    with pytest.raises(bide.StateError, match="whole history each time"):
        stop(rows[1200:], options)
    assert stop(rows, options) == stop(rows, options, state=None)


def test_dask_gives_the_same_answers():
    dd = pytest.importorskip("dask.dataframe")
    rows = pl.concat(visits(seed).with_columns(test=seed) for seed in range(3))
    options = AB | {"value": "spend", "unit": "user_id", "covariate": ["before", "tier"], "by": "test"}
    found = bide.stop(dd.from_pandas(rows.to_pandas(), npartitions=3), **options).compute()
    assert list(found.sort_values("test")["low"]) == pytest.approx(list(bide.stop(rows, **options)["low"]))
