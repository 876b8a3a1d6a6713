"""--sum-per gives whole periods, on the rows' own clock, of one currency. All the data are simulated."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bide
from bide import BideError
from tests.jobs.states import IN_FORCE

COSTS = {"switch_cost": 5, "noise_var": 1, "process_var": 1}


def sums(times, period):
    return bide.track(pl.DataFrame({"date": times, "y": 1}), sum_per=period, **COSTS)["y"].to_list()


def dates(first, last, step="1d"):
    return pl.date_range(first, last, step, eager=True)


def shop(days=6):
    return [datetime(2025, 3, 3 + day, hour) for day in range(days) for hour in (9, 15, 23)]


@pytest.mark.parametrize("day", [1, 2, 25])
def test_a_late_start_is_left_out(day):
    assert sums(dates(date(2023, 1, day), date(2023, 4, 30)), "1mo") == [31] * (day == 1) + [28, 31, 30]


def test_a_usual_gap_is_not_a_late_start():
    assert sums(dates(date(2023, 1, 9), date(2023, 6, 30), "10d"), "1mo")[0] == 3


@pytest.mark.parametrize(("day", "months"), [(28, 10), (29, 11)])
def test_business_months_end_on_their_last_weekday(day, months):
    days = dates(date(2024, 1, 1), date(2024, 11, day))
    assert len(sums(days.filter(days.dt.weekday() < 6), "1mo")) == months


def test_both_ends_follow_the_shops_hours():
    assert sums(shop(), "1d") == [3] * 6
    assert sums(shop()[1:-1], "1d") == [3] * 4


@pytest.mark.parametrize("zone", ["-0500", "+0930"])
def test_days_are_local(zone):
    assert sums([f"{time} {zone}" for time in shop()], "1d") == [3] * 6


def test_a_clock_change_makes_no_empty_hour():
    utc = pl.datetime_range(datetime(2025, 3, 9), datetime(2025, 3, 9, 11, 30), "30m", eager=True)
    assert sums(utc.dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York"), "1h") == [2] * 12


def test_currencies_are_not_added():
    frame = pl.DataFrame({"date": shop(), "amount": 2.0, "paid in": ["usd", "jpy", "usd"] * 6})
    with pytest.raises(BideError, match="several currencies"):
        bide.track(frame, sum_per="1d", **COSTS)
    assert bide.track(frame, sum_per="1d", by="paid in", **COSTS).height == 12
    assert bide.track(frame, sum_per="1d", where="paid in=usd", **COSTS)["amount"].to_list() == [4] * 6


def test_nights_equal_one_run_even_with_late_lines(tmp_path):
    frame = pl.DataFrame({"date": shop(9), "y": range(27)})[1:]
    options = {"sum_per": "1d", "summary": True, "train": 2, "value": "y", **COSTS}
    for rows in range(14, 27):
        night = bide.track(frame[:rows], state=tmp_path / "s.json", **options)
        assert_frame_equal(night.drop(IN_FORCE), bide.track(frame[:rows], **options).drop(IN_FORCE))
    late = frame[-1:].with_columns(pl.col("date") + timedelta(minutes=30))
    whole = pl.concat([frame, late, frame[9:10]])
    night = bide.track(whole, state=tmp_path / "s.json", **options)
    assert_frame_equal(night.drop(IN_FORCE), bide.track(whole, **options).drop(IN_FORCE))


def test_a_given_column_does_not_give_away_the_periods_with_no_lines():
    rng = np.random.default_rng(0)
    days = np.flatnonzero(rng.random(150) < 0.6)
    lines = pl.DataFrame({"t": days, "y": rng.normal(50, 2, len(days)), "price": rng.normal(9, 1, len(days))})
    options = {"time": "t", "value": "y", "sum_per": 1, "switch_cost": 20}
    plain, given = (bide.backtest(lines, **options, given=given)["total"][0] for given in ((), "price"))
    assert given == pytest.approx(plain, rel=0.1)
