"""What a row is. The law: every row is counted once, or reported. All the data are simulated."""

import re
from collections import Counter
from datetime import date, datetime, timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import bide
from bide import BideError
from bide.jobs.stop.job import STOP
from bide.jobs.stop.spec import StopSpec
from bide.jobs.track.job import TRACK
from bide.options.series import TrackSpec
from bide.tables import from_frame
from tests.jobs.states import IN_FORCE

MONDAY = date(2024, 1, 1)
COSTS = {"switch_cost": 5, "noise_var": 1, "process_var": 0.1}
TEST = {"arm": "arm", "control": "A", "lift": "2%", "horizon": 365}
TYPES = {"good": "12%", "bad": "8%", "safe": "10%", "horizon": 365}


def days(numbers):
    return [MONDAY + timedelta(int(n)) for n in numbers]


def loaded(frame, kind=TRACK, **options):
    if kind is STOP:
        return kind.prepare(StopSpec(**options), from_frame(frame), None)[1]
    return kind.prepare(TrackSpec(**COSTS, **options), from_frame(frame), None)[1]


def counted(pattern, line):
    return sum(int(number.replace(",", "")) for number in re.findall(pattern, line))


def panel(seed=0):
    rng = np.random.default_rng(seed)
    rows = [(day, shop, sku) for day in days(range(20)) for shop in ("n", "s") for sku in (7, 8, 9)]
    frame = pl.DataFrame(rows, ["date", "shop", "sku"], orient="row")
    return frame.with_columns(deal=rng.integers(0, 2, 120), units=rng.normal(50, 1, 120))


def orders(seed=0, count=300):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "date": days(np.sort(rng.integers(0, 100, count))),
            "order_id": np.arange(count),
            "sku": rng.choice(["x", "y", "z"], count, p=[0.6, 0.35, 0.05]),
            "qty": rng.integers(1, 4, count),
        }
    )


@given(st.integers(0, 1000))
def test_stacked_series_are_named_in_any_order(seed):
    frame = panel(seed).sample(fraction=0.95, shuffle=True, seed=seed)
    with pytest.raises(BideError, match='by="shop,sku"'):
        bide.track(frame, value="units", **COSTS)
    with pytest.raises(BideError, match=r'by="shop,sku".*by="shop,none"'):
        bide.track(frame, value="units", by="shop", **COSTS)


def test_by_none_pools(run, answers, refusal):
    panel().write_csv("panel.csv")
    line = "track panel.csv --value units --switch-cost 5 --noise-var 1 --process-var 0.1"
    assert "--by shop,sku" in refusal(line)
    assert [row["rows"] for row in answers(f"{line} --by none")] == [120]
    assert [row["rows"] for row in answers(f"{line} --by shop,none")] == [60, 60]


@pytest.mark.parametrize("order", ["date", "shop"])
def test_undated_series_in_blocks_or_turns(order):
    frame = panel().filter(sku=7).sort(order, maintain_order=True).select("shop", "units")
    with pytest.raises(BideError, match='told apart by "shop"'):
        loaded(frame)


@pytest.mark.parametrize("dated", [True, False])
@given(st.integers(0, 1000))
def test_users_with_a_segment_are_one_experiment(dated, seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "user": np.arange(400),
            "arm": rng.choice(["A", "B"], 400),
            "device": rng.choice(["phone", "desk"], 400),
            "country": rng.choice(list("abcdefgh"), 400),
            "spend": rng.normal(10, 1, 400),
        }
        | ({"date": days(rng.integers(0, 20, 400))} if dated else {})
    ).sort("device")
    assert len(loaded(frame, STOP, value="spend", **TEST).keys) == 1
    with pytest.raises(BideError, match='told apart by "experiment"'):
        loaded(frame.rename({"device": "experiment"}), STOP, value="spend", **TEST)


def test_order_lines_are_readings():
    assert len(loaded(orders(), value="qty").series.values) == 300


@pytest.mark.parametrize("other", ["NEW YORK", "New  York", "newyork"])
def test_keys_and_arms_are_spelt_by_one_rule(other):
    frame = pl.DataFrame({"arm": ["A", "New York", other] * 4, "y": np.arange(12.0)})
    with pytest.raises(BideError, match="look like one") as by:
        loaded(frame, by="arm")
    with pytest.raises(BideError) as arm:
        loaded(frame, STOP, value="y", **TEST)
    assert str(by.value) == str(arm.value)


def test_case_counts_in_codes():
    frame = pl.DataFrame({"id": ["aB3x", "Ab3X", "q9Zk"] * 4, "y": np.arange(12.0)})
    assert loaded(frame, by="id").groups == 3


def test_a_key_is_not_respelt_overnight(tmp_path):
    night = pl.DataFrame({"date": days(range(10)), "shop": "North", "y": np.arange(10.0)})
    options = {"by": "shop", "state": tmp_path / "s.json", **COSTS}
    bide.track(night[:5], **options)
    with pytest.raises(BideError, match="earlier ones"):
        bide.track(night[5:].with_columns(shop=pl.lit("NORTH")), **options)


def test_dask_checks_spelling():
    frame = pl.DataFrame({"t": np.arange(40), "shop": ["North"] * 20 + ["NORTH"] * 20, "y": np.arange(40.0)})
    parts = dd.from_pandas(frame.to_pandas(), npartitions=8)
    with pytest.raises(BideError, match="look like one"):
        bide.track(parts, by="shop", **COSTS).compute(scheduler="sync")


STARTS = {
    "1d": lambda day: day,
    "1w": lambda day: day - timedelta(day.weekday()),
    "2w": lambda day: day - timedelta((day - date(1970, 1, 5)).days % 14),
    "1mo": lambda day: day.replace(day=1),
    "1q": lambda day: date(day.year, (day.month - 1) // 3 * 3 + 1, 1),
    "1y": lambda day: date(day.year, 1, 1),
}


@given(st.integers(0, 1000), st.sampled_from(list(STARTS)))
def test_every_line_is_summed_once_or_reported(seed, period):
    rng, start = np.random.default_rng(seed), STARTS[period]
    lines = [
        (day, str(rng.choice(["x", "y", "z"])), None if rng.random() < 0.1 else int(rng.integers(1, 9)))
        for day in days(rng.integers(0, 900, 60))
    ]
    frame = pl.DataFrame(lines, ["date", "sku", "qty"], orient="row")
    read = loaded(frame, by="sku", sum_per=period).read
    # Which ends are complete is tested with the periods. Here they must be left out just as reported.
    latest = frame["date"].max()
    after = next(day for day in (latest + timedelta(n) for n in range(1, 368)) if start(day) > latest)
    unfinished = start(latest) if " on, as that period" in read else after
    opening = start(frame["date"].min()) if re.search("rows? before", read) else None
    expected, known, unknown = {}, Counter(), Counter()
    for sku in "xyz":
        first = min(day for day, own, _ in lines if own == sku)
        expected |= {(sku, start(first + timedelta(n))): 0 for n in range((unfinished - first).days)}
    for day, sku, qty in lines:
        if day < unfinished and start(day) != opening:
            expected[sku, start(day)] += qty or 0
            (known if qty else unknown)[sku, start(day)] += 1
    expected |= dict.fromkeys(unknown.keys() - known.keys())
    expected = {key: qty for key, qty in expected.items() if key[1] != opening}

    result = bide.track(frame, by="sku", sum_per=period, **COSTS)
    assert result.height == len(expected)
    assert {(sku, day): qty for sku, day, qty in result.select("sku", "date", "qty").rows()} == expected
    assert counted(r"Read (\d+)", read) == 60 == known.total() + counted(r"left out (\d+)", read)


@given(st.integers(0, 1000), st.sampled_from(["zero", "skip"]))
def test_every_row_is_counted_once_or_reported(seed, blank):
    rng = np.random.default_rng(seed)
    won = np.where(rng.random(30) < 0.3, np.nan, rng.integers(1, 5, 30))
    tried = np.where(rng.random(30) < 0.1, np.nan, 20)
    frame = pl.DataFrame({"date": days(range(30)), "won": won, "tried": tried})
    job = loaded(frame, STOP, successes="won", trials="tried", blank=blank, **TYPES)
    rows = job.cells.rows()
    used = ~np.isnan(rows.size + rows.total)
    assert used.sum() + counted(r"(\d+) missing", job.read) == 30
    assert used.sum() == (~np.isnan(tried if blank == "zero" else tried + won)).sum()
    assert rows.total[used].sum() == np.nansum(won[~np.isnan(tried)])
    assert counted(r"(\d+) rows? lacks? trials", job.read) == np.isnan(tried).sum()


def test_hours_numbers_and_counts_of_rows():
    stamps = [datetime(2024, 1, 1) + timedelta(minutes=m) for m in (5, 20, 130, 185)]
    hours = bide.track(pl.DataFrame({"at": stamps, "order_id": range(4)}), sum_per="1h", **COSTS)
    assert hours["number of rows"].to_list() == [2, 0, 1]
    frame = pl.DataFrame({"day": [0, 3, 14, 20, 20], "qty": [1, 2, 3, 4, 5]}).to_pandas()
    for period in (7, "1w"):
        weeks = bide.track(frame, sum_per=period, **COSTS)
        assert weeks[["day", "qty"]].to_numpy().tolist() == [[0, 3], [7, 0], [14, 12]]


def test_where_keeps_the_tables_end():
    frame = pl.DataFrame({"date": days([0, 1, 8, 27]), "sku": list("xxxy"), "qty": 1})
    assert bide.track(frame, where="sku=x", sum_per="1w", **COSTS)["qty"].to_list() == [2, 1, 0, 0]
    assert bide.track(frame, where="date<2024-01-20", sum_per="1w", **COSTS)["qty"].to_list() == [2]


def test_stop_sums_successes_and_counts():
    rng = np.random.default_rng(1)
    users = pl.DataFrame(
        {
            "date": days(np.arange(2800) % 28),
            "arm": rng.choice(["A", "B"], 2800),
            "won": rng.random(2800) < 0.2,
        }
    )
    weeks = users.group_by(pl.col("date").dt.truncate("1w"), "arm").agg(pl.col("won").sum(), n=pl.len())
    weeks = weeks.sort("arm", "date")
    assert_frame_equal(
        bide.stop(users, successes="won", sum_per="1w", **TEST),
        bide.stop(weeks, successes="won", trials="n", **TEST),
    )
    assert_frame_equal(
        bide.stop(users.drop("won"), sum_per="1w", **TEST), bide.stop(weeks, counts="n", **TEST)
    )


@pytest.mark.parametrize("period", ["1w", "1mo"])
def test_sums_night_after_night_equal_one_run(tmp_path, period):
    frame = orders()
    options = {"by": "sku", "sum_per": period, "summary": True, "train": 2, **COSTS}
    for night in days([65, 66, 70, 95, 100]):
        last = bide.track(frame.filter(pl.col("date") <= night), state=tmp_path / "s.json", **options)
    assert_frame_equal(last.drop(IN_FORCE), bide.track(frame, **options).drop(IN_FORCE))
    later = frame.with_columns(pl.col("date") + timedelta(100))
    with pytest.raises(BideError, match="whole history"):
        bide.track(later, state=tmp_path / "s.json", **options)


def test_small_counts_with_gaps_are_a_question():
    rng = np.random.default_rng(2)
    frame = pl.DataFrame({"date": days(range(200)), "units": rng.poisson(0.7, 200)})
    sold = frame.filter(pl.col("units") > 0)
    with pytest.raises(BideError, match=r'sum_per.*blank="skip"'):
        bide.track(sold, **COSTS)
    assert len(loaded(sold, blank="skip").series.values) == sold.height
    weekdays = frame.filter(pl.col("date").dt.weekday() < 6).with_columns(pl.col("units") + 1)
    for clear in (frame[::3], weekdays):
        assert len(loaded(clear).series.values) == clear.height


def test_blanks_are_asked_about_only_in_doubt():
    def frame(values):
        return pl.DataFrame({"date": days(range(len(values))), "y": values, "n": 50})

    small = [2, 1, None, 3, 1, None, 1, 2]
    with pytest.raises(BideError, match=r'row 3.*blank="zero".*blank="skip"'):
        bide.track(frame(small), value="y", **COSTS)
    assert bide.track(frame(small), value="y", blank="zero", **COSTS)["y"].to_list() == [
        2,
        1,
        0,
        3,
        1,
        0,
        1,
        2,
    ]
    with pytest.raises(BideError, match="is blank"):
        bide.stop(frame([9, 8, None, 9]), successes="y", trials="n", **TYPES)
    assert "2 missing" in loaded(frame([9, 8, None, None]), STOP, successes="y", trials="n", **TYPES).read
    for clear in ([*small, 0], [y and y + 300 for y in small], [2, 1, 3, 1, 1, None, None]):
        assert "2 missing" in loaded(frame(clear), value="y").read


def test_rows_without_a_variance_are_reported():
    frame = pl.DataFrame({"day": range(4), "m": 5.0, "n": 100, "v": [4, None, None, 4]})
    read = loaded(frame, STOP, mean="m", count="n", variance="v", **TYPES).read
    assert "2 missing; 2 rows lack a variance" in read


@pytest.mark.parametrize("order", ["source", "at"])
@given(st.integers(0, 1000))
def test_series_at_their_own_times_are_a_question(order, seed):
    rng = np.random.default_rng(seed)
    at = [datetime(2024, 1, 1) + timedelta(seconds=int(s)) for s in rng.integers(0, 10**6, 80)]
    y = rng.normal(0, 1, 80) + np.repeat([0, 20 * (order == "at")], 40)
    frame = pl.DataFrame({"at": at, "source": ["hall"] * 40 + ["loft"] * 40, "y": y}).sort(order, "at")
    with pytest.raises(BideError, match='told apart by "source"'):
        loaded(frame, value="y")
    assert loaded(frame, value="y", by="source").groups == 2


def test_labels_of_periods_are_no_question():
    rest = np.arange(70) % 7 > 4
    frame = pl.DataFrame(
        {"date": days(range(70)), "kind": np.where(rest, "rest", "work"), "y": 9 + 50 * rest}
    )
    for rows in (frame, frame.sort("kind")):
        assert loaded(rows, value="y").groups == 1


def test_a_pivots_labels_are_filled_down():
    full = panel().filter(sku=7).sort("shop", "date").select("shop", "date", "units")
    pivot = full.with_columns(pl.when(pl.col("shop").is_first_distinct()).then("shop"))
    with pytest.raises(BideError, match='told apart by "shop"'):
        loaded(pivot)
    ours, whole = (bide.track(rows, by="shop", summary=True, **COSTS) for rows in (pivot, full))
    assert_frame_equal(ours, whole)


def test_an_index_of_keys_and_dates_is_read_as_columns():
    flat = panel().filter(sku=7).select(pl.col("shop").alias("sku"), "date", "units").to_pandas()
    series = flat.set_index(["sku", "date"])["units"]
    for data in (series, series.to_frame()):
        with pytest.raises(BideError, match='told apart by "sku"'):
            bide.track(data, **COSTS)
        assert list(bide.track(data, by="sku", **COSTS)["held"]) == list(
            bide.track(flat, by="sku", **COSTS)["held"]
        )


def test_amounts_are_never_keys():
    lines = {"order_id": np.arange(40) // 2, "paid": [9.5, 2.25] * 20, "thing": ["cup", "tea"] * 20, "n": 1}
    with pytest.raises(BideError, match=r'told apart by "thing".*--sum-per'):
        loaded(pl.DataFrame({"date": days(np.arange(40) // 2), **lines}), value="n")


def test_ratings_are_not_counts_without_their_zeros():
    when = days(np.sort(np.random.default_rng(0).choice(75, 60, replace=False)))
    assert len(loaded(pl.DataFrame({"date": when, "y": [1, 2, 4, 4, 5, 3] * 10})).series.values) == 60
    with pytest.raises(BideError, match="never has a 0"):
        loaded(pl.DataFrame({"date": when, "y": [1, 2, 2, 1, 2, 3] * 10}))


def test_a_backtest_does_not_pool_a_series_indexed_by_keys_and_dates():
    index = pd.MultiIndex.from_product([["a", "b"], pd.date_range("2024", periods=30)], names=["sku", "day"])
    with pytest.raises(bide.DataError, match='by="sku"'):
        bide.backtest(pd.Series(np.arange(60.0), index), 1)
