"""Headers of every shape give the same columns, and totals never count, wherever they stand."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bide
from bide import DataError
from bide.tables import Reading
from bide.tables.delimited import read_delimited
from bide.tables.frames import from_frame
from bide.tables.totals import without_totals

DAYS = [str(datetime.date(2024, 3, 1) + datetime.timedelta(i)) for i in range(8)]
X = [50.5, 49.0, 51.25, 48.0, 52.0, 50.0, 47.5, 53.0]
BODY = "".join(f"{day},{x},{7 + i % 3}\n" for i, (day, x) in enumerate(zip(DAYS, X, strict=True)))


def load(text, **flags):
    return without_totals(read_delimited("data.csv", text, Reading(**flags)))


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Price,Close,Open\nTicker,Z,Z\nDate,,\n", ["Date", "Close", "Open"]),
        ("Price,Close,Close\nTicker,Y,Z\nDate,,\n", ["Date", "Close Y", "Close Z"]),
        (",North,\ndate,sales,sales\n", ["date", "North sales", "North sales"]),
        ("date,heat,rain\n,°C,mm\n", ["date", "heat", "rain"]),
        ("date,heat,rain\n,,-\n", ["date", "heat", "rain"]),
        ("date,heat,rain\nUTC,degC,mm\n", ["date", "heat", "rain"]),
        ("when,heat,rain\n(day),(°C),(mm)\n", ["when", "heat", "rain"]),
        ("Code,AB,CD\nReleased,2025-01-15,2025-01-15\nNotes,,\n", ["Code", "AB", "CD"]),
    ],
)
def test_several_header_rows_give_one_name_a_column(header, names):
    table = load(header + BODY)
    assert table.names == names
    assert table.text(names[0]).to_list() == DAYS
    assert table.places(0) == f"line {header.count(chr(10)) + 1}"
    assert "header" in table.notes[-1]


def test_columns_that_pandas_writes_in_two_levels():
    columns = pd.MultiIndex.from_product([["sales", "visits"], ["A", "B"]])
    frame = pd.DataFrame(np.outer(X, [1, 2, 3, 4]), pd.Index(DAYS, name="date"), columns)
    table = load(frame.to_csv())
    assert table.names == ["date", "sales A", "sales B", "visits A", "visits B"]
    assert_allclose(table.numbers("visits A"), 3 * np.array(X))


def test_years_and_quarters_among_months_are_left_out():
    months = [f"{year} {month}" for year in (2021, 2022) for month in ("JAN", "FEB", "MAR", "APR")]
    rows = "".join(f"{month},{x}\n" for month, x in zip(months, X, strict=True))
    table = load(
        "Title,An index\nCode,AB\nUnit,\nReleased,15-01-2025\nNotes,\n2021,1\n2022,2\n2021 Q1,3\n" + rows
    )
    assert_allclose(table.numbers("AB"), X)
    assert str(table.notes[-1]) == "kept the months and left out 3 rows of quarters and years"


@pytest.mark.parametrize(
    "times", [DAYS, list(map(str, range(1995, 2003))), [f"2024-0{i}" for i in range(1, 9)], DAYS[::-1]]
)
def test_times_can_be_the_names(times):
    rows = "".join(f"{key},{','.join(map(str, X))}\n" for key in "ab")
    table = load("Updated,2025-07-01\n\nshop," + ",".join(times) + "\n" + rows)
    assert table.names == ["shop", *times]
    assert len(table) == 2


def test_a_field_without_a_name_is_the_first_only_if_it_can_be():
    assert_allclose(load("x,n\n" + BODY).numbers("x"), X)
    numbered = "".join(f"{i},{line}" for i, line in enumerate(BODY.splitlines(keepends=True), 1))
    assert_allclose(load("date,x,n\n" + numbered).numbers("x"), X)
    for text in ("date,x\n" + BODY, "shop,x\n" + "a,1.5,7\nb,2.5,8\n" * 3):
        with pytest.raises(DataError, match="more fields"):
            load(text)


def test_a_totals_row_may_carry_its_label_in_a_field_of_its_own():
    rows = "".join(f"2024030{i + 1},{400 + i}\n" for i in range(8))
    table = load("# A site\n\nDate,Users\n,2900,Grand total\n" + rows)
    assert_allclose(table.numbers("Users"), 400 + np.arange(8))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    label=st.sampled_from(["Total", "Grand total", "All", "All shops", "Sum", None]),
    kind=st.sampled_from(["top", "middle", "bottom", "each day", "each shop"]),
    as_text=st.booleans(),
)
def test_totals_never_count_and_are_said(seed, label, kind, as_text):
    rng = np.random.default_rng(seed)
    shops = ["North", "Total Care", "South"]
    data = [(day, shop, int(rng.integers(10, 900))) for shop in shops for day in DAYS]
    rows = list(data)
    if kind == "each day":
        rows += [(day, label, sum(x for d, _, x in data if d == day)) for day in DAYS]
    elif kind == "each shop":
        for i in (3, 2, 1):
            rows.insert(8 * i, (label, shops[i - 1], sum(x for *_, x in data[8 * i - 8 : 8 * i])))
    else:
        rows.insert({"top": 0, "middle": 11, "bottom": 24}[kind], (DAYS[0], label, sum(x for *_, x in data)))
    frame = pl.DataFrame(rows, ["date", "shop", "x"], orient="row")
    table = load(frame.write_csv()) if as_text else without_totals(from_frame(frame))
    assert table.numbers("x").tolist() == [x for *_, x in data]
    assert f"left out {len(rows) - len(data)} row" in str(table.notes[-1])


@pytest.mark.parametrize(
    "text",
    [
        "date,x\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n2024-01-04,6\n",
        "shop,x\na,1\nb,2\nc,3\nd,6\n",
        "shop,x\na,1\nb,2\n,4\nd,6\n",
        "date,loss,x\n2024-01-01,Partial,1\n2024-01-02,Partial,2\n2024-01-03,Total,8\n",
        "grade,x\nGood,10\nPoor,11\nGood,12\nAverage,15\n",
        "shop,x\nTotal,1\nTotal,2\nTotal,3\n",
        "date,loss,x\n2024-01-01,Partial,1\n2024-01-02,Total,9\n2024-01-03,Partial,2\n2024-01-04,Total,8\n",
        "date,brand,x\n" + "".join(f"{day},All Bran,5\n{day},Oats,5\n" for day in DAYS),
    ],
)
def test_real_rows_stay(text):
    assert len(load(text)) == text.count("\n") - 1


@pytest.mark.parametrize("text", ["t,x\n1,5\n2,6\n3,7\n,18\n", "shop,x\na,5\nb,6\nc,7\nAverage,6\n"])
def test_a_closing_sum_or_mean_is_left_out(text):
    assert load(text).numbers("x").tolist() == [5, 6, 7]


def test_totals_over_two_keys_at_once():
    rows = [
        f"{day},{shop},{device},{a * b}\n"
        for day in DAYS
        for shop, a in {"North": 1, "South": 2, "All": 3}.items()
        for device, b in {"phone": 2, "desk": 5, "All": 7}.items()
    ]
    assert load("date,shop,device,x\n" + "".join(rows)).numbers("x").tolist() == [2, 5, 4, 10] * 8


def test_a_total_that_is_asked_for_is_read():
    frame = pl.DataFrame(
        {"date": DAYS * 3, "shop": np.repeat(["a", "b", "Total"], 8), "x": X * 2 + [100] * 8}
    )
    assert len(without_totals(from_frame(frame), where=["shop=Total"])) == 24
    assert len(without_totals(from_frame(frame), where=["shop=a"])) == 16


@pytest.mark.parametrize("label", ["Total", None, DAYS[0]])
def test_a_total_that_changes_every_night_does_not_stop_resuming(tmp_path, label):
    def track(days, **options):
        frame = pl.DataFrame({"date": [label, *DAYS[:days]], "x": [sum(X[:days]), *X[:days]]})
        return bide.track(frame, switch_cost=2, noise_var=4, process_var=1, **options)

    track(5, state=tmp_path / "state.json")
    resumed = track(8, state=tmp_path / "state.json")
    assert_allclose(resumed["estimate"][-1], track(8)["estimate"][-1])


def test_a_compact_pivots_headings_are_never_data(refusal):
    months = {"Jan": 140, "Feb": 151, "Mar": 129, "Apr": 111}
    lines = ["Row Labels,Sales"]
    for year in (2022, 2023, 2024):
        rows = {month: x + year % 7 for month, x in months.items()}
        lines += [f"{year},{sum(rows.values())}", *(f"{month},{x}" for month, x in rows.items())]
    Path("p.csv").write_text("\n".join(lines))
    assert "compact form" in refusal("track p.csv --switch-cost 1")


def test_json_by_columns_is_named(refusal):
    Path("c.json").write_text('{"t": {"0": 1, "1": 2}, "x": {"0": 5, "1": 6}}')
    assert 'orient="records"' in refusal("track c.json --switch-cost 1")
