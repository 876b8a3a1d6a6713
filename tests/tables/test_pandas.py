"""pandas frames go in and come out as Arrow would carry them, though bide does not use it for that."""

import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bide
from bide.tables import from_frame, like

HOURS = pd.date_range("2024-03-30 22:00", periods=3, freq="2h")
COLUMNS = {
    "floats": [1.5, np.nan, 2.0],
    "masked integers": pd.array([1, None, 2**60 + 1]),
    "masked truths": pd.array([True, None, False]),
    "masked floats": pd.array([1.5, None, 2.0]),
    "objects": pd.Series(["a", None, "é"], dtype=object),
    "python text": pd.array(["a", None, "é"], "string[python]"),
    "arrow text": pd.array(["a", None, "é"], "string[pyarrow]"),
    "no text": pd.Series([None] * 3, dtype=object),
    "truths as objects": [True, None, False],
    "numbers as objects": pd.Series([1, 2.5, None], dtype=object),
    "dates": [datetime.date(2024, 1, 1), None, datetime.date(2024, 1, 3)],
    "decimals": [decimal.Decimal("1.25"), None, decimal.Decimal("2.50")],
    "categories": pd.Categorical(["b", None, "a"]),
    "numbered categories": pd.Categorical([2, None, 1]),
    "seconds": HOURS.as_unit("s"),
    "lengths": HOURS - HOURS[0],
    "place": HOURS.tz_localize("UTC").tz_convert("Europe/Paris"),
    "dateutil": HOURS.tz_localize("UTC").tz_convert("dateutil/Europe/Paris"),
    "offset": HOURS.tz_localize("-05:00"),
    "utc": HOURS.tz_localize("UTC"),
    "arrow place": pd.array(HOURS.tz_localize("UTC"), pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_goes_in_as_by_arrow(name):
    frame = pd.DataFrame({"x": COLUMNS[name]})
    assert from_frame(frame).cells("x").to_list() == pl.from_pandas(frame)["x"].to_list()


@pytest.mark.parametrize("name", sorted(COLUMNS.keys() - {"categories"}))
def test_a_column_comes_out_as_by_arrow(name):
    frame = pl.from_pandas(pd.DataFrame({"x": COLUMNS[name]}))
    pd.testing.assert_frame_equal(like(pd.DataFrame(), frame), frame.to_pandas())


@pytest.mark.parametrize("arrow", [False, True])
def test_half_hour_zones_keep_their_clocks(arrow):
    times = pd.Series(HOURS.tz_localize("+05:30"))
    times = times.astype(pd.ArrowDtype(pa.timestamp("us", "+05:30"))) if arrow else times
    assert from_frame(times.to_frame("t")).cells("t")[0] == "2024-03-30 22:00:00+0530"


def test_pyarrow_is_not_needed():
    script = """
import sys; sys.modules["pyarrow"] = None
import bide, pandas as pd
frame = pd.DataFrame({"t": pd.date_range("2024", periods=8, freq="h", tz="CET"), "k": "a", "x": 1.0})
assert list(bide.track(frame, by="k", switch_cost=1, model="level")["k"]) == ["a"] * 8
assert bide.stop(frame, by="k", good=1, bad=-1, safe=0, sigma=1, horizon=9)["decision"][0] == "continue"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_sparse_column_is_read_and_an_odd_spare_one_is_ignored():
    plain = pd.DataFrame({"x": [0.0, 3.0, 0.0, 1.0] * 10})
    odd = plain.astype(pd.SparseDtype(float, 0.0)).assign(spare=1j)
    expected, found = (bide.track(frame, value="x", switch_cost=2)["held"] for frame in (plain, odd))
    assert found.equals(expected)


def test_lists_of_records_come_out_with_their_names():
    rules = [[{"rule": "bide", "total": 1.5}, {"rule": "never", "total": None}]]
    assert like(pd.DataFrame(), pl.DataFrame({"rules": rules}))["rules"].tolist() == rules
