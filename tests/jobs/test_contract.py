"""Every rule gives one answer through every interface, and keeps some laws. All the data are simulated."""

import warnings

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import bide
from bide.jobs.stop.job import STOP
from bide.jobs.stop.spec import StopSpec
from bide.tables import from_frame

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAYS = 8
AB = {"arm": "arm", "control": "A", "lift": "5%", "horizon": 365, "time": "day"}
ARMS = {"arm": "arm", "lift": "10%", "horizon": 365, "time": "day"}
MODEL = bide.Bandit(bide.Brownian(13, 5), bide.Brownian(11, 5), safe=12, horizon=100)
TYPES = {"good": "22%", "bad": "18%", "safe": "20%", "horizon": 100, "time": "day"}
few = settings(max_examples=3)
seeds = st.integers(1, 10**6)


def users(seed, count=600, arms="AB", shares=None):
    rng = np.random.default_rng(seed)
    arm, before = rng.choice(list(arms), count, p=shares), rng.gamma(2, 3, count)
    views = 1 + rng.poisson(3, count)
    columns = {"day": 1 + rng.integers(DAYS, size=count), "user": np.arange(count), "arm": arm}
    columns |= {"shop": rng.choice(["north", "south"], count), "before": before, "views": views}
    columns |= {"spend": before + rng.gamma(2, 3, count) * (1 + 0.2 * (arm == "B"))}
    columns |= {"clicks": rng.binomial(views, 0.2), "cost": rng.normal(3, 2, count)}
    return pl.DataFrame(columns).sort("day", maintain_order=True)


def visits(seed, count):
    rng, people = np.random.default_rng(seed), users(seed, count // 2)
    rows = people[rng.integers(people.height, size=count)]
    later = (pl.col("day") + rng.integers(3, size=count)).clip(upper_bound=DAYS)
    return rows.with_columns(day=later, cost=rng.normal(3, 2, count)).sort("day", maintain_order=True)


def daily(frame, *keys):
    return frame.group_by("day", *keys).agg(pl.col("views", "clicks", "cost").sum()).sort("day", *keys)


def fed(stopper, days, **columns):
    for (day,), rows in days.group_by("day", maintain_order=True):
        row = {name: rows[column].to_numpy().squeeze()[()] for name, column in columns.items()}
        guards = {"guards": {"cost": row.pop("cost")}} if "cost" in row else {}
        verdict = stopper.update(time=day, **row, **guards)
    return pl.DataFrame([vars(verdict)])


CLICKS = {"successes": "clicks", "trials": "views"}
# By name: the job, its table, its options, and a stream of the same rows where a Stopper takes them.
CASES = {
    "two types": (
        bide.stop,
        lambda *x: daily(users(*x)),
        TYPES | CLICKS,
        lambda days: fed(bide.Stopper(good=0.22, bad=0.18, safe=0.2, horizon=100), days, **CLICKS),
    ),
    "two types of users": (bide.stop, users, TYPES | CLICKS, None),
    "bandit": (
        bide.stop,
        lambda *x: users(*x).group_by("day").agg(pl.col("spend").mean()).sort("day"),
        {"model": MODEL, "value": "spend", "time": "day", "cumulative": False},
        lambda days: fed(bide.Stopper(model=MODEL), days, value="spend"),
    ),
    "control": (
        bide.stop,
        lambda *x: daily(users(*x), "arm"),
        AB | CLICKS | {"guard": "cost:+20%", "matures": 2, "cumulative": False},
        lambda days: fed(
            bide.Stopper(lift=0.05, horizon=365, guard="cost:+20%", matures=2, cumulative=False),
            days,
            cost="cost",
            **CLICKS,
        ),
    ),
    "users": (bide.stop, users, AB | {"value": "spend", "where": "shop=north", "matures": 1}, None),
    "variants": (
        bide.stop,
        lambda *x: users(*x, "ABC"),
        AB | CLICKS | {"by": "shop", "guard": "cost:+20%", "ship_cost": 5},
        None,
    ),
    "covariates": (bide.stop, users, AB | {"value": "spend", "covariate": ["before", "shop"]}, None),
    "units": (bide.stop, visits, AB | {"value": "cost", "unit": "user"}, None),
    "undated": (
        bide.stop,
        lambda *x: users(*x),
        AB | {"value": "spend", "time": "none", "horizon": 10**5, "unit": "none"},
        None,
    ),
    "choose": (bide.choose, lambda *x: users(*x, "ABC"), ARMS | CLICKS | {"by": "shop"}, None),
    "choose units": (bide.choose, visits, ARMS | {"value": "cost", "unit": "user"}, None),
}


def assert_alike(found, expected, without=()):
    found = found if isinstance(found, pl.DataFrame) else pl.from_pandas(found)
    names = [name for name in expected.columns if name in found.columns and name not in without]
    keys = names[: names.index("decision")]
    found, expected = (x.select(names).sort(keys or pl.lit(0)) for x in (found, expected))
    assert_frame_equal(found.cast(expected.schema), expected, rel_tol=1e-7, abs_tol=1e-9)


def on_dask(frame):
    return dd.from_pandas(frame.to_pandas(), npartitions=3)


@pytest.mark.parametrize("many", [False, True], ids=["few", "many"])
@pytest.mark.parametrize("case", CASES)
@settings(max_examples=1)
@given(seed=seeds)
def test_every_interface_agrees(tmp_path_factory, case, many, seed):
    """With `many`, the limits are lowered so that the table is sampled, and read in parts."""
    (job, make, options, stream), folder = CASES[case], tmp_path_factory.mktemp("contract")
    frame = make(seed, 3000 if many else 200)
    expected = job(frame, **options)
    frame.write_csv(folder / "rows.csv")
    frame.write_parquet(folder / "rows.parquet")
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        if many:
            for limit in ("tables.table.PART_ROWS", "tables.files._START", "engine.cluster._FIRST_ROWS"):
                patch.setattr(f"bide.{limit}", 700)
            patch.setattr("bide.prepare.questions._WHOLE", 500)
            patch.setattr("bide.prepare.questions._EARLY", 50)
            patch.setattr("bide.prepare.reducing._STREAMED", 0)
        for data in (frame, frame.to_pandas(), folder / "rows.csv", folder / "rows.parquet"):
            assert_alike(job(data, **options), expected)
        assert_alike(job(on_dask(frame), **options).compute(), expected)
        if stream:
            assert_alike(stream(frame), expected, ("rows", "immature"))
        first, later = frame.filter(pl.col("day") <= 5), frame.filter(pl.col("day") > 5)
        needs_all = options.get("unit", "none") != "none" or "covariate" in options
        for i, night in enumerate([frame] if needs_all else [frame, later]):
            for j, given_as in enumerate((lambda x: x, on_dask)):
                state = folder / f"{i}{j}.json"
                for rows in (first, night, night):  # a run that is repeated counts nothing twice
                    found = job(given_as(rows), **options, state=state)
                assert_alike(found.compute() if j else found, expected)


@pytest.mark.parametrize("case", ["users", "variants", "covariates", "units", "undated", "choose"])
@few
@given(seed=seeds)
def test_the_order_of_users_does_not_matter(case, seed):
    job, make, options, _ = CASES[case]
    frame = make(seed, 1500)
    assert_alike(job(frame.sample(fraction=1, shuffle=True, seed=1), **options), job(frame, **options))


@few
@given(seeds)
def test_timestamps_give_the_answer_of_their_days(seed):
    frame = users(seed, 2000).with_columns(pl.col("day").cast(pl.Date))
    seconds = pl.Series(np.random.default_rng(seed).integers(86_400, size=frame.height) * 1000)
    stamped = frame.with_columns(pl.col("day").cast(pl.Datetime("ms")) + seconds.cast(pl.Duration("ms")))
    options = AB | {"value": "spend", "horizon": "1y", "matures": "2d", "deadline": "1w"}
    found = bide.stop(stamped, **options)
    assert found["time"][0] == stamped["day"].max()
    assert_alike(found, bide.stop(frame, **options))


@pytest.mark.parametrize("options", [{}, {"trials": "views"}, {"unit": "user"}, {"sum_per": 1}], ids=str)
@few
@given(seeds)
def test_every_row_and_amount_is_counted_or_reported(options, seed):
    rng, frame = np.random.default_rng(seed), users(seed)
    frame = frame.with_columns(
        views=pl.col("views") * (rng.random(frame.height) < 0.9),
        spend=pl.when(pl.Series(rng.random(frame.height) < 0.9)).then("spend"),
    )
    asked = AB | {"value": "spend", "where": "shop=north", "blank": "skip"} | options
    data = STOP.prepare(StopSpec(**asked), from_frame(frame), None)[1]
    kept, (left_out, *_) = frame.filter(shop="north"), data.findings
    assert f"Read {kept.height} rows" in data.read
    assert kept.height + left_out.rows == frame.height
    assert np.nansum(data.cells.rows().total) == pytest.approx(kept["spend"].sum())
    if "sum_per" not in options:
        assert data.cells.entries["rows"].sum() == kept.height == data.placed().height
        assert f"{kept['spend'].null_count()} missing" in data.read
    row = bide.stop(frame, **asked).row(0, named=True)
    totals = [row[f"{arm}_size"] * row[f"{arm}_mean"] for arm in ("control", "treatment")]
    assert totals == pytest.approx([kept.filter(arm=arm)["spend"].sum() for arm in "AB"])


@few
@given(seeds, st.sampled_from([1e-6, 1e7]))
def test_a_groups_answer_ignores_other_groups_scale(seed, scale):
    small = users(seed, 3000).with_columns(spend=1.0 * (pl.col("clicks") > 0), metric=pl.lit("small"))
    large = users(seed + 1, 3000).with_columns(spend=scale * (pl.col("spend") + 1e4), metric=pl.lit("large"))
    options = AB | {"value": "spend", "by": "metric", "covariate": "before"}
    both = bide.stop(pl.concat([large, small]), **options)
    assert_alike(both, pl.concat([bide.stop(own, **options) for own in (large, small)]))


WORTH = ["loss_if_stop", "loss_if_adopt"]


@pytest.mark.parametrize("options", [{"value": "spend"}, CLICKS], ids=str)
@few
@given(seeds)
def test_a_variants_worth_over_so_many_users_ignores_other_arms(options, seed):
    frame, options = users(seed, 3000, "ABCDE").drop("day"), AB | options | {"time": "none", "horizon": 10**5}
    alone = bide.stop(frame.filter(pl.col("arm") <= "B"), **options)
    assert bide.stop(frame, **options)[WORTH].row(0) == pytest.approx(alone[WORTH].row(0))


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.5, 0.3, 0.2], [0.1, 0.6, 0.1, 0.1, 0.1]])
def test_a_variants_worth_over_time_ignores_how_the_traffic_is_split(shares):
    rates = [0.1, 0.12, 0.09, 0.09, 0.09]
    rows = [
        (day, arm, 10**6 * share, 10**6 * share * rate, 300 + 30 * (arm == "B") + day % 3)
        for day in range(1, 11)
        for arm, share, rate in zip("ABCDE", shares, rates, strict=False)
    ]
    frame = pl.DataFrame(rows, ["day", "arm", "views", "clicks", "avg_wait"], orient="row")
    split = dict(zip("ABCDE", shares, strict=False))
    with warnings.catch_warnings(action="error"):
        row = bide.stop(frame, **AB | CLICKS, split=split, guard="avg_wait:+5%").row(0, named=True)
    assert row["loss_if_stop"] == pytest.approx(row["effect"] * 0.1 * 10**6 * 365, rel=0.002)
    # An arm's own figures ignore the split too.
    assert (row["control_mean"], row["treatment_mean"]) == pytest.approx((0.1, 0.12))
    assert row["guards"][0]["effect"] == pytest.approx(30 / 301, rel=0.001)
