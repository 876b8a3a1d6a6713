"""Series of one table that learn from each other. All the data are simulated."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bide

OPTIONS = {"by": "sku", "time": "month", "value": "units", "switch_cost": 20}
MONTHS = pl.date_range(date(2015, 1, 1), date(2024, 12, 1), "1mo", eager=True)


def long(y):
    """From a column a series. A series has no row where it is NaN."""
    rows, count = y.shape
    columns = {"sku": np.tile([f"s{i:03}" for i in range(count)], rows), "units": y.ravel()}
    return pl.DataFrame(columns).with_columns(month=MONTHS.gather(np.repeat(range(rows), count))).drop_nans()


LEARNT = ["sku", "month", "estimate", "standard_error", "keep_low", "keep_high"]  # whatever is in force


def catalogue(rows=40, count=48):
    """Sparse and steady products that share a season. Some are launched late, and some rows are missing."""
    rng = np.random.default_rng(0)
    season = 1 + 0.3 * np.sin(np.arange(rows) * np.pi / 6)
    y = rng.poisson(season[:, None] * np.geomspace(0.3, 60, count)).astype(float)
    y[:22, ::6] = y[25, 1::5] = np.nan
    return long(y)


def track(frame, **options):
    return bide.track(frame, **OPTIONS | {"train": 10} | options).sort("sku", "month")


def errors(y, truth, train, **options):
    """The squared errors of forecasts of the next row, by row and series."""
    made = track(long(y), train=train, switch_cost=0, **options)
    wide = made.pivot("sku", index="month", values="estimate", sort_columns=True).sort("month")
    return (wide.drop("month").to_numpy()[:-1] - truth[1:]) ** 2


def test_pooling_is_on_by_default_and_can_be_turned_off():
    frame = catalogue()
    apart, alone = track(frame, pool=False), track(frame.filter(sku="s020"))
    assert_frame_equal(apart.filter(sku="s020"), alone)
    assert (track(frame)["estimate"] != apart["estimate"]).mean() > 0.5


def test_a_few_series_stay_apart():
    frame = catalogue(count=19)
    assert_frame_equal(track(frame), track(frame, pool=False), check_exact=True)


def test_asking_for_a_pool_that_cannot_be_is_refused():
    for other in ({"exact": True}, {"model": "level"}, {"trend": False}, {"model": bide.Auto(log=True)}):
        with pytest.raises(bide.ModelError, match="pool"):
            track(catalogue(), pool=True, **other)
    with pytest.raises(bide.ModelError, match="needs a time column"):
        bide.track(catalogue().drop("month"), by="sku", switch_cost=1, pool=True)


@pytest.mark.parametrize("month", [12, 25, 33])
def test_no_decision_depends_on_later_rows_or_on_other_series_in_its_period(month):
    frame, time = catalogue(), MONTHS[month]
    later = (pl.col("month") > time) | (pl.col("month") == time) & (pl.col("sku") != "s020")
    changed = frame.with_columns(units=pl.when(later).then(pl.col("units") * 3 + 1).otherwise("units"))
    trained = ~pl.col("sku").is_in([f"s{i:03}" for i in range(0, 48, 6)]) | (month > 32)
    before, after = (track(each).filter(~later & trained) for each in (frame, changed))
    assert_frame_equal(before, after, check_exact=True)


def test_row_order_and_blocks_change_nothing(monkeypatch):
    frame = catalogue()
    whole = track(frame)
    monkeypatch.setattr("bide.engine.run.BLOCK_ROWS", 300)
    assert_frame_equal(track(frame.sample(fraction=1, shuffle=True, seed=1)), whole, check_exact=True)


def test_one_series_units_change_nothing_for_the_others():
    frame, chosen = catalogue(), pl.col("sku").is_in(["s003", "s040"])
    scaled = frame.with_columns(units=pl.when(chosen).then(pl.col("units") * 1234.5).otherwise("units"))
    assert_frame_equal(track(scaled).filter(~chosen), track(frame).filter(~chosen), rel_tol=1e-9)


@pytest.mark.parametrize(
    ("name", "ends"), [("state.json", (1, 2, 5, 7, 11, 23, 24, 40)), ("state.parquet", (30, 40))]
)
def test_runs_on_new_rows_agree_with_one_long_run(tmp_path, name, ends):
    frame, first = catalogue(), 0
    for end in ends:
        rows = frame.filter(pl.col("month").is_between(MONTHS[first], MONTHS[end + 1], "left"))
        last, first = track(rows, state=tmp_path / name), end + 1
        if end == 30 or (len(ends) > 2 and end == 24):
            stored = (tmp_path / name).read_bytes()
            bide.track(rows, **OPTIONS, train=10, state=tmp_path / name, summary=True)
            assert (tmp_path / name).read_bytes() == stored
    final = pl.col("month") == MONTHS[39]
    assert_frame_equal(*(rows.filter(final).select(LEARNT) for rows in (last, track(frame))), rel_tol=1e-9)


def test_state_without_a_pool_joins_one_and_leaves_it(tmp_path):
    frame, state = catalogue(60), tmp_path / "state.json"
    early, late = frame.filter(pl.col("month") < MONTHS[35]), frame.filter(pl.col("month") >= MONTHS[35])
    track(early, state=state, pool=False)
    assert "shared" not in json.loads(state.read_text())
    joined, apart = track(late, state=state), track(frame, pool=False).filter(pl.col("month") >= MONTHS[35])
    soon = pl.col("month") < MONTHS[41]
    assert_frame_equal(joined.filter(soon).select(LEARNT), apart.filter(soon).select(LEARNT))
    assert (joined.filter(~soon)["estimate"] != apart.filter(~soon)["estimate"]).mean() > 0.5
    track(frame, state=state, pool=False, summary=False)
    assert "shared" not in json.loads(state.read_text())


def test_a_corrected_history_is_pooled_afresh(tmp_path):
    frame = catalogue()
    wrong = frame.with_columns(units=pl.col("units") + 50 * (pl.col("month") == MONTHS[30]))
    for name, runs in {"corrected": (wrong, frame), "fresh": (frame,)}.items():
        for rows in runs:
            track(rows, state=tmp_path / name)
    corrected, fresh = (
        json.loads((tmp_path / name).read_text())["shared"] for name in ("corrected", "fresh")
    )
    assert corrected == fresh


def test_dask_gives_the_same():
    dd = pytest.importorskip("dask.dataframe")
    frame = catalogue().cast({"month": pl.Datetime("us")})
    lazy = bide.track(dd.from_pandas(frame.to_pandas(), npartitions=4), **OPTIONS, train=10)
    ours = pl.from_pandas(lazy.compute(scheduler="sync")).sort("sku", "month")
    assert_frame_equal(
        ours.select("estimate", "held"), track(frame).select("estimate", "held"), check_exact=True
    )


def test_a_season_too_faint_for_one_series_is_found_by_many():
    truth = np.tile(30 + 4 * np.cos(np.arange(72) * np.pi / 2 + 1)[:, None], 80)
    y = np.random.default_rng(1).poisson(truth).astype(float)
    pooled, apart = (errors(y, truth, 12, pool=pool)[36:].mean() for pool in (None, False))
    assert pooled < 0.7 * apart


def test_a_new_product_starts_as_earlier_ones_did():
    rng = np.random.default_rng(2)
    launch = np.r_[np.full(25, -50), np.repeat(np.arange(10, 50), 4)]
    age = np.arange(60)[:, None] - launch
    truth = np.where(age >= 0, np.minimum(age + 1, 8), np.nan) * rng.uniform(10, 1000, len(launch))
    y, young = truth * rng.lognormal(0, 0.1, truth.shape), ((age >= 0) & (age < 4) & (launch > 30))[:-1]
    pooled, apart = (
        (errors(y, truth, 1, pool=pool) / truth[1:] ** 2)[young].mean() for pool in (None, False)
    )
    assert pooled < 0.5 * apart


def test_unrelated_series_are_not_hurt():
    rng, t = np.random.default_rng(3), np.arange(72)[:, None]
    e, phase = rng.normal(size=(4, 72, 20)), rng.uniform(0, 7, 20)
    y = 100 + np.hstack(
        [e[0], e[1].cumsum(0), e[2] + 0.3 * t * np.cos(phase), e[3] + 3 * np.sin(t * np.pi / 6 + phase)]
    )
    pooled, apart = (errors(y, y, 24, pool=pool)[24:].mean(axis=0) for pool in (None, False))
    assert (pooled / apart).mean() < 1.02


def test_a_wild_reading_does_not_come_back_through_the_pool():
    y = np.random.default_rng(4).normal(100, 3, (60, 30))
    y[40, 0] = 1e6
    pooled, apart = (errors(y, np.full_like(y, 100), 20, pool=pool)[40:] for pool in (None, False))
    assert pooled[:, 0].max() < 2 * apart[:, 0].max() + 9
    assert pooled[:, 1:].mean() < 1.1 * apart[:, 1:].mean()


def test_a_wild_count_does_not_come_back_through_the_pool():
    y = np.random.default_rng(4).poisson(3, (60, 30)).astype(float)
    y[40, 0] = 1e4
    assert errors(y, np.full_like(y, 3), 20)[40:, 0].max() < 9


def test_the_pool_does_not_keep_a_discontinued_part_alive():
    rng, rates = np.random.default_rng(5), np.array([2, 5, 20, 200])
    y = rng.poisson(np.r_[rates, rng.uniform(0.05, 0.8, 36)], (110, 40)).astype(float)
    y[70:, :4] = 0
    pooled, apart = (np.sqrt(errors(y, y, 24, pool=pool)[100:, :4]) for pool in (None, False))
    assert (pooled <= apart + 0.005 * rates).all()


@pytest.mark.parametrize(("late", "within"), [(0, 0.2), (1, 0.4)])
def test_a_young_series_follows_a_peak_that_the_older_ones_share(late, within):
    """In the last year the peak may come a period late, as it does among weeks.

    Missing the peak is an error of 0.6. The pool shrinks a season that it has seen only five times.
    """
    truth, peak = np.full((72, 30), 200.0), 66 + late
    truth[np.isin(np.arange(72), [*range(6, 60, 12), *range(7, 60, 12), *range(8, 60, 12)])] = 500
    truth[peak : peak + 3] = 500
    y = np.random.default_rng(6).poisson(truth).astype(float)
    y[:57, :3] = np.nan
    missed = np.sqrt(errors(y, truth, 4)[:, :3]) / truth[1:, :3]
    assert missed[peak - 1 : 68].max() < within
    assert late or missed[peak:].max() < 0.15
