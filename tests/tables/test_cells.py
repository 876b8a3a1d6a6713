"""A value or a time means the same however it is written, and wherever a frame keeps it."""

import datetime as dt
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bide
from bide import DataError
from bide.tables import from_frame
from bide.tables.guess import guess_time
from bide.tables.where import where

quick = settings(max_examples=10, deadline=None, derandomize=True)
WALK = 100 + np.random.default_rng(0).normal(size=(40, 2)).cumsum(axis=0)


def table(**columns):
    return from_frame(pl.DataFrame(columns))


def stamps(source):
    return source.times(guess_time(source, [])).stamps.to_list()


@quick
@given(st.lists(st.integers(-9999, 9999), min_size=1, max_size=5))
@pytest.mark.parametrize("unit", [" °C", " kg", "ms", " m/s", " m²", " widgets"])
def test_a_unit_throughout_changes_no_number(unit, tenths):
    source = table(x=[*(f"{n / 10}{unit}" for n in tenths), "n/a", "0"])
    assert_array_equal(source.numbers("x"), [*(n / 10 for n in tenths), np.nan, 0])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1 kg", "2 kg", "900 g"], "row 3.*one unit"),
        (["1 MW", "2 MW", "9 mW"], "row 3.*one unit"),
        (["1 kg", "2", "3 kg"], "row 2.*one unit"),
        (["1", "2", "3x"], "row 3.*not a number"),
        (["900k", "950k", "1.2M"], "row 3.*one unit"),
        (["$1M", "$3bn"], "row 2"),
        (["900", "950", "1.2k"], "row 3"),
        (["1", "<0"], "row 2"),
    ],
)
def test_units_that_differ_are_refused(cells, message):
    with pytest.raises(DataError, match=message):
        table(x=cells).numbers("x")


def test_a_later_file_keeps_to_the_unit():
    first = table(x=["1 kg"])
    first.numbers("x")
    with pytest.raises(DataError, match="earlier runs had kg"):
        table(x=["900 g"]).recalling(first.learnt).numbers("x")


def test_below_a_limit_is_half_of_it():
    source = table(x=["3", "<1", "< 0.5", None])
    assert_array_equal(source.numbers("x"), [3, 0.5, 0.25, np.nan])
    assert '"<1" as half' in source.notes[0]


@quick
@given(st.dates(dt.date(1990, 1, 1), dt.date(2029, 1, 1)))
@pytest.mark.parametrize("layout", ["%G-W%V-%u", "%GW%V%u", "%Y-%j", "%Y%j", "%Y%m%d"])
def test_iso_dates(layout, start):
    days = [start + dt.timedelta(100 * i) for i in range(5)]
    assert stamps(table(date=[f"{day:{layout}}" for day in days])) == days


@pytest.mark.parametrize("day", ["%Y-%m-%d", "%Y%m%d", "%Y-%j", "%Y%j", "%G-W%V-%u", "%GW%V%u"])
@pytest.mark.parametrize("clock", ["%H%M%z", "%H%M%S%z", "%H%M%S.%f%z", "%H:%M:%S,%f%z", "%H%z"])
def test_iso_times(day, clock):
    start = dt.datetime(2024, 12, 30, 22, tzinfo=dt.timezone(dt.timedelta(hours=5.5)))
    times = [start + dt.timedelta(hours=7 * i, seconds=0.25 * ("%f" in clock)) for i in range(5)]
    assert stamps(table(t=[f"{time:{day}T{clock}}" for time in times])) == times


def test_hours_in_digits_and_the_end_of_a_day():
    hours = [dt.datetime(2025, 3, 3, 22) + dt.timedelta(hours=i) for i in range(3)]
    assert stamps(table(date_hour=[2025030322, 2025030323, 2025030400])) == hours
    assert stamps(table(t=["2025-03-03T22:00", "2025-03-03T23:00", "2025-03-03T24:00"])) == hours


@quick
@given(st.integers(1995, 2030), st.integers(1, 52))
def test_digits_under_a_header_that_says_week(year, week):
    days = [dt.date.fromisocalendar(year, week, 1) + dt.timedelta(7 * i) for i in range(12)]
    assert stamps(table(year_week=[f"{day:%G%V}" for day in days])) == days


def test_a_week_53_that_iso_lacks_lies_between_its_neighbours():
    expected = [dt.date(2025, 12, day) for day in (22, 28, 29)]
    assert stamps(table(week=["202552", "202553", "202601"])) == expected


def test_periods_beside_years():
    months = table(Year=["2022", "2022", "2023"], Period=["M12", "M13", "M01"])
    with pytest.raises(DataError, match=r"row 2.*whole year.*--where"):
        stamps(months)
    assert stamps(where(months, ["Period!=M13"])) == [dt.date(2022, 12, 1), dt.date(2023, 1, 1)]
    quarters = table(Year=[2022, 2023], Period=["Q04", "Q1"])
    assert stamps(quarters) == [dt.date(2022, 10, 1), dt.date(2023, 1, 1)]


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table])
@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+05:45", "+02:00", "Asia/Kolkata"])
def test_any_zone(kind, zone):
    hours, days = (pd.date_range("2024-01-01", periods=4, freq=step, tz=zone) for step in "hD")
    assert stamps(from_frame(kind({"t": pd.Series(hours)}))) == list(hours)
    assert stamps(from_frame(kind({"t": pd.Series(days)}))) == list(days.date)


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.Table.from_pandas])
def test_categories_periods_and_bytes(kind):
    months = pd.period_range("2024-01", periods=3, freq="M")
    days = list(months.to_timestamp().date)
    for column in (months, pd.Categorical(days), pd.Categorical(months.astype(str))):
        assert stamps(from_frame(kind(pd.DataFrame({"when": column})))) == days
    keys = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
    source = from_frame(kind(pd.DataFrame({"id": [key.bytes for key in keys], "shop": [b"a", b"b"]})))
    assert source.text("id").to_list() == list(map(str, keys))
    assert source.text("shop").to_list() == ["a", "b"]


DAYS = pd.date_range("2024-01-01", periods=40, freq="7D")
YEARS = pd.Index(np.arange(1980, 2020))
INDEXES = [
    *map(DAYS.strftime, ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y", "%G-W%V", "%GW%V"]),
    DAYS,
    YEARS,
    YEARS.astype(str),
]


@pytest.mark.parametrize("index", INDEXES)
def test_an_index_of_times_gives_the_order(index):
    y = pd.Series(WALK[:, 0], index)
    plain, newest_first = bide.track(WALK[:, 0], 2), bide.track(y[::-1], 2)
    assert newest_first.held.index.equals(index[::-1])
    assert_allclose(newest_first.held[::-1], plain.held, rtol=1e-6)
    assert repr(newest_first) == repr(bide.track(y, 2))
    assert repr(bide.backtest(y[::-1], 2)) == repr(bide.backtest(y, 2))
    panel = pd.DataFrame(WALK, index).sample(frac=1, random_state=0)
    assert_allclose(bide.track(panel, 2).held.loc[index], bide.track(WALK, 2).held, rtol=1e-6)
    frame = bide.track(pd.DataFrame({"x": y})[::-1], 2, value="x")
    assert_allclose(frame["held"][::-1], plain.held, rtol=1e-6)
    with pytest.raises(DataError, match="goes back in time"):
        bide.LocalLevel.fit(y[::-1])
    model = bide.LocalLevel.fit(y)
    assert_allclose(bide.kalman(y, model).mean, bide.kalman(WALK[:, 0], model).mean)


@pytest.mark.parametrize("index", [range(39, -1, -1), [f"run {i}" for i in range(40, 0, -1)]])
def test_other_indexes_leave_the_order_alone(index):
    assert_array_equal(bide.track(pd.Series(WALK[:, 0], index), 2).held, bide.track(WALK[:, 0], 2).held)


FORKED = """
import multiprocessing, polars as pl

def work():
    import bide, bide.tables
    try:
        print(bide.tables.from_frame(pl.DataFrame({"x": ["1 kg", "2 kg"]})).numbers("x").sum(), flush=True)
    except bide.BideError as error:
        print(error, flush=True)

for _ in range(2):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    pl.DataFrame({"x": [2, 1]}).sort("x")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Forking is usual only on Linux.")
def test_a_forked_worker_works_or_says_what_to_do():
    lines = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True, check=True).stdout
    before_polars, after_polars = lines.splitlines()
    assert before_polars == "3.0"
    assert '"spawn"' in after_polars
