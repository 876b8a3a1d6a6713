"""A wide table gives the answers of the same readings written long. All the data is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bide
from bide.tables import from_frame
from bide.tables.wide import stack_times, times_across

MODEL = {"switch_cost": 2, "noise_var": 1, "process_var": 1}
FLAGS = "--switch-cost 2 --noise-var 1 --process-var 1"
Y = (100 + np.random.default_rng(0).normal(size=(3, 24)).cumsum(axis=1)).round(2)
SHOPS = ["east", "north", "south"]
MONTHS = pd.period_range("2020-01", periods=24, freq="M")
HEADERS = {
    "years": [str(year) for year in range(2000, 2024)],
    "months": list(MONTHS.strftime("%b %Y")),
    "digits": list(MONTHS.strftime("%Y%m")),
    "quarters": list(pd.period_range("2020Q1", periods=24, freq="Q").astype(str)),
    "dates": list(pd.date_range("2024-01-01", periods=24).strftime("%d/%m/%Y")),
}
DAYS = list(pd.date_range("2024-01-01", periods=24).strftime("%Y-%m-%d"))


def across(times=DAYS):
    return pl.DataFrame({"unit": "kg", "shop": SHOPS} | dict(zip(times, Y.T, strict=True)))


def long(times=DAYS):
    return pl.DataFrame({"shop": np.repeat(SHOPS, 24), "time": times * 3, "value": Y.ravel()})


def columns():
    return pl.DataFrame({"time": DAYS} | dict(zip(SHOPS, Y, strict=True)))


def summary(frame, **options):
    return bide.track(frame, summary=True, **MODEL, **options)


@pytest.mark.parametrize("kind", HEADERS)
def test_times_across_are_read_as_long(kind):
    times = HEADERS[kind]
    wide = across(times).with_columns(Total=pl.Series(Y.sum(axis=1)))
    assert summary(wide).equals(summary(long(times), by="shop"))


def test_the_line_says_how_it_was_read(run):
    across().with_columns(Total=pl.Series(Y.sum(axis=1))).write_parquet("w.parquet")
    said = run(f"track w.parquet {FLAGS}").output
    assert "Read 72 rows" in said
    assert 'apart by "shop"' in said
    assert 'left out "Total"' in said


def test_by_where_backtest_and_stop():
    assert summary(across(), by="shop", where="shop=north").equals(summary(long(), by="shop")[1])
    assert bide.backtest(across(), **MODEL).equals(bide.backtest(long(), by="shop", **MODEL))
    for stakes in ({"good": 101, "bad": 99, "safe": 100}, {"arm": "shop", "control": "east", "lift": "2%"}):
        by = {} if "arm" in stakes else {"by": "shop"}
        options = stakes | {"horizon": "1y", "cumulative": False, "sigma": 10}
        assert bide.stop(across(), **options).equals(bide.stop(long(), **options, **by))


def test_rows_that_no_label_tells_apart_are_still_series():
    result = summary(across().drop("shop"))
    assert result["row"].to_list() == [1, 2, 3]
    assert result["estimate"].equals(summary(long(), by="shop")["estimate"])


def test_two_labels_may_be_needed():
    wide = across().with_columns(shop=pl.Series(["a", "a", "b"]), item=pl.Series(["x", "y", "x"]))
    assert summary(wide).columns[:2] == ["shop", "item"]


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(("freq", "form"), [("M", "%b"), ("Q", "Q%q")])
def test_years_by_parts_of_a_year_are_one_series(freq, form, turned):
    periods = pd.period_range("2020-01", periods=22, freq=freq)
    cells = pl.DataFrame({"year": periods.strftime("%Y"), "part": periods.strftime(form), "y": Y[0, :22]})
    grid = cells.pivot("year", index="part") if turned else cells.pivot("part", index="year").reverse()
    plain = pl.DataFrame({"time": periods.astype(str), "y": Y[0, :22]})
    assert summary(grid.with_columns(Annual=1e3)).equals(summary(plain))


def test_a_year_that_starts_in_april_is_refused():
    grid = pl.DataFrame({"year": [2020, 2021], "Apr": 1, "Jul": 2, "Oct": 3, "Jan": 4})
    with pytest.raises(bide.DataError, match="which calendar year"):
        summary(grid)


def test_codes_that_look_like_years_are_not_times():
    shops = columns().rename(dict(zip(SHOPS, ["2001", "2002", "2003"], strict=True)))
    with pytest.raises(bide.DataError, match="several columns"):
        summary(shops)
    assert summary(shops, value="2002")["estimate"][0] == summary(long(), by="shop")["estimate"][1]


def test_pandas_dates_across_are_a_table_and_integers_a_panel():
    dated = pd.DataFrame(Y, index=SHOPS, columns=pd.to_datetime(DAYS))
    assert list(bide.track(dated, **MODEL).groupby("series")["estimate"].last()) == list(
        summary(long(), by="shop")["estimate"]
    )
    assert bide.track(pd.DataFrame(Y.T, columns=[2001, 2002, 2003]), **MODEL).estimate.shape == (24, 3)


def test_a_column_for_each_series(run, answers):
    expected = summary(long().rename({"shop": "series"}), by="series")
    assert summary(columns(), value=SHOPS).equals(expected)
    assert len(bide.track(columns().to_pandas().set_index("time"), value=SHOPS, **MODEL)) == 72
    columns().write_csv("w.csv")
    found = answers(f"track w.csv --value east,north,south {FLAGS} --out o.csv --report r.html")
    assert [row["estimate"] for row in found] == expected["estimate"].to_list()
    assert pl.read_csv("o.csv").select("series", "time", "value").rows() == long().rows()
    assert "series=east" in Path("r.html").read_text()


def test_columns_go_with_by_and_dask():
    dd = pytest.importorskip("dask.dataframe")
    frame = pl.concat([columns().with_columns(land=pl.lit(land)) for land in "ab"])
    expected = summary(frame, value=SHOPS, by="land")
    assert expected.select("land", "series").rows() == [(land, shop) for land in "ab" for shop in SHOPS]
    shared = summary(dd.from_pandas(frame.to_pandas(), 3), value=SHOPS, by="land").compute()
    assert list(shared.sort_values(["land", "series"])["estimate"]) == list(expected["estimate"])
    shared = summary(dd.from_pandas(across().to_pandas(), 2), by="shop").compute()
    assert list(shared.sort_values("shop")["estimate"]) == list(expected["estimate"][:3])


def test_a_name_may_hold_a_comma():
    frame = columns().rename({"south": "east,north"})
    assert summary(frame, value="east,north").equals(summary(columns(), value="south"))


def test_each_column_keeps_its_format():
    frame = pl.DataFrame({"time": DAYS[:3], "a": ["5%", "6%", "7%"], "b": ["$1,200.50", "$900", "$950"]})
    assert bide.track(frame, value="a,b", **MODEL)["value"].to_list() == [0.05, 0.06, 0.07, 1200.5, 900, 950]


def test_errors_name_the_cell():
    spoilt = pl.Series(["1", "oops", "3"])
    with pytest.raises(bide.DataError, match=r'row 2, column "2024-01-05", has "oops"'):
        summary(across().with_columns(spoilt.alias("2024-01-05")))
    with pytest.raises(bide.DataError, match=r'row 2, has "oops" under "north"'):
        summary(columns()[:3].with_columns(north=spoilt), value=SHOPS)


def test_state_carries_on_as_the_table_grows(run, answers, refusal):
    for early, whole, flags in (
        (across()[:, :15], across(), ""),
        (columns()[:13], columns(), "--value east,north"),
    ):
        Path("s.json").unlink(missing_ok=True)
        early.write_parquet("a.parquet")
        whole.write_parquet("b.parquet")
        run(f"track a.parquet {FLAGS} {flags} --state s.json")
        resumed, once = (answers(f"track b.parquet {FLAGS} {flags} {end}") for end in ("--state s.json", ""))
        assert [row["estimate"] for row in resumed] == pytest.approx([row["estimate"] for row in once])
    assert "--state" in refusal(f"track b.parquet {FLAGS} --value east --state s.json")


def test_twenty_thousand_columns():
    days = pd.date_range("1970-01-01", periods=19_999).strftime("%Y-%m-%d")
    table = from_frame(pl.DataFrame({"shop": ["a"]} | {day: [i] for i, day in enumerate(days)}))
    assert list(stack_times(table, times_across(table)).table.numbers("value")) == list(range(19_999))


def test_decimal_commas_are_read_alike_by_either_path():
    """A thousands mark in one cell sends a column down the slow path."""
    cells = ["1,5", "-20,25", "1,234", "7", None]
    frame = pl.DataFrame({"a": [*cells, "1000,5"], "b": [*cells, "1.000,5"]})
    for name in "ab":
        np.testing.assert_array_equal(
            from_frame(frame).numbers(name), [1.5, -20.25, 1.234, 7, np.nan, 1000.5]
        )


def test_many_columns_leave_few_notes(run):
    Path("w.csv").write_text(
        "\n".join(",".join(f"{start}{i + 1}" for i in range(20)) for start in ("s", "<", ""))
    )
    names = ",".join(f"s{i + 1}" for i in range(20))
    assert "made 15 more such choices" in run(f"track w.csv --value {names} {FLAGS}").output


def test_an_unnamed_index_of_years_goes_with_months_across():
    grid = pd.DataFrame(Y[0].reshape(2, 12), index=[2020, 2021], columns=MONTHS[:12].strftime("%b"))
    result = bide.track(grid, **MODEL).sort_values("time")
    assert list(result["time"]) == list(MONTHS.to_timestamp())
    assert list(result["estimate"]) == pytest.approx(bide.track(Y[0], **MODEL).estimate)
