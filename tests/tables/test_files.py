import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bide import BideError, DataError
from bide.tables import Reading, Times, read
from bide.tables.guess import guess_time, guess_value
from bide.tables.quantities import parse_duration, parse_number, parse_rate
from bide.tables.totals import without_totals
from bide.tables.where import where
from bide.tables.writing import write_table

DAYS = [datetime.date(2024, 1, 11) + datetime.timedelta(i) for i in range(4)]
VALUES = [1120.5, -0.25, np.nan, 3.0]
CLEAN = "date,café\n2024-01-11,1120.5\n2024-01-12,-0.25\n2024-01-13,\n2024-01-14,3\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "data"

    def table(content, **flags):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return without_totals(read(path, Reading(**flags)))

    return table


def series(table):
    names = guess_time(table, [])
    times = table.times(names) if names else Times.rows(len(table))
    order = np.argsort(times.values, kind="stable")
    return times.stamps.gather(order).to_list(), table.numbers(guess_value(table, names))[order]


def workbook(kind, sheets=("Data",)):
    rows = [
        ["A title"],
        [],
        ["date", "café"],
        *([day, None if x != x else x] for day, x in zip(DAYS, VALUES, strict=True)),
    ]
    file = io.BytesIO()
    book = openpyxl.Workbook() if kind == "xlsx" else xlwt.Workbook()
    for name in sheets:
        sheet = book.create_sheet(name) if kind == "xlsx" else book.add_sheet(name)
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if kind == "xlsx":
                    sheet.cell(i + 1, j + 1, cell)
                else:
                    sheet.write(i, j, cell, xlwt.easyxf(num_format_str="yyyy-mm-dd" if j == 0 else "general"))
    book.save(file)
    return file.getvalue()


def parquet():
    pl.DataFrame({"date": DAYS, "café": VALUES}).write_parquet(file := io.BytesIO())
    return file.getvalue()


HEADER, *LINES = CLEAN.splitlines(keepends=True)
FORMS = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "european": CLEAN.replace(",", ";").replace(".", ",").replace("1120", "1.120"),
    "money": CLEAN.replace("1120.5", '"$1,120.50"').replace("-0.25", "($0.25)").replace(",3", ",$3"),
    "percent": CLEAN.replace("1120.5", "112050%").replace("-0.25", "\u221225 %").replace(",3", ",300%"),
    "titles": "Sales, all shops\nExported,2024-02-01\n\n" + CLEAN,
    "padded title": "Sales,\n,\n" + CLEAN,
    "unnamed": CLEAN.removeprefix("date"),
    "short header": CLEAN.removeprefix("date,"),
    "blanks": CLEAN.replace("\n", ",,\n\n") + ",,,\n",
    "names": CLEAN.replace("date,café", " Date , CAFÉ "),
    "dot": CLEAN.replace(",\n", ",.\n"),
    "newest first": HEADER + "".join(LINES[::-1]),
    "footer": CLEAN + "\nSource: somewhere, long ago\n",
    "total": CLEAN + "Total,1123.25\n",
    "quoted": "".join('"' + line.strip().replace(",", '", "') + '"\n' for line in (HEADER, *LINES)),
    "spaced names": "Day of sale  café\n" + "".join(LINES).replace(",\n", ",NA\n").replace(",", " "),
    "json nan": "".join(
        json.dumps({"date": str(d), "café": x}) + "\n" for d, x in zip(DAYS, VALUES, strict=True)
    ),
    "gzip": gzip.compress(CLEAN.encode()),
    "json": "".join(
        f'{{"date": "{d}", "café": {"null" if x != x else x}}}\n' for d, x in zip(DAYS, VALUES, strict=True)
    ),
    "parquet": parquet(),
    "xlsx": workbook("xlsx"),
    "xls": workbook("xls"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(load, form):
    table = load(FORMS[form])
    assert series(table)[0] == DAYS
    assert_array_equal(series(table)[1], VALUES)
    assert_array_equal(np.sort(table.numbers("café")), np.sort(VALUES))


@pytest.mark.parametrize(
    ("cells", "first", "gap"),
    [
        ("13/01/2024|14/01/2024", "2024-01-13", "1 day"),
        ("1/13/24|1/20/24", "2024-01-13", "1 week"),
        ("11/01/2023|12/01/2023|01/01/2024", "2023-11", "1 month"),
        ("13 Jan 2024|14 January 2024", "2024-01-13", "1 day"),
        ('"Sat, Oct 11"|"Sun, Oct 12"', "11 Oct", "1 day"),
        ('"Dec 31"|"Jan 1"', "31 Dec", "1 day"),
        ("20240131|20240229|20240331", "2024-01-31", "1 month"),
        ("202312|202401", "2023-12", "1 month"),
        ("Nov-98|Dec-98|Jan-99", "1998-11", "1 month"),
        ("2023Q4|2024-Q1", "2023Q4", "3 months"),
        ("2020-W53|2021-W01", "2020-12-28", "1 week"),
        ("1999|2000", "1999", "1 year"),
        ("2000|2000.083|2000.167", "2000", "1 month"),
        ("30012024|31012024|01022024", "2024-01-30", "1 day"),
        ("202401312300|202402010000", "2024-01-31 23:00", "1 hour"),
        ("20240131T230000Z|20240201T000000Z", "2024-01-31 23:00 UTC", "1 hour"),
        ("Wed Jan 31 23:00:00 2024|Thu Feb 01 00:00:00 2024", "2024-01-31 23:00", "1 hour"),
        ("24/01/30|24/01/31|24/02/01", "2024-01-30", "1 day"),
        ("2022.9|2022.10|2022.11", "2022-09", "1 month"),
        ("4Q15|1Q16", "2015Q4", "3 months"),
        ("12/22|01/23", "2022-12", "1 month"),
        ("FY2023|FY2024", "2023", "1 year"),
        ("45304|45305", "2024-01-13", "1 day"),
        ("1705104000|1705104300", "2024-01-13 00:00", "5 minutes"),
        ("1/13/2024 11:30 PM|1/14/2024 12:30 AM", "2024-01-13 23:30", "1 hour"),
        ("2024-03-31T01:00+01:00|2024-03-31T03:00+02:00", "2024-03-31 00:00 UTC", "1 hour"),
        ("2024-03-31T00:00+01:00|2024-04-01T00:00+02:00", "2024-03-31", "1 day"),
        ("31/12/59|31/12/83|31/12/07", "1959-12-31", "24 years"),
    ],
)
def test_times(load, cells, first, gap):
    times = load("date,x\n" + "".join(f"{cell},1\n" for cell in cells.split("|"))).times(["date"])
    assert times.label(0) == first
    assert {times.describe(step) for step in np.diff(times.values)} == {gap}


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("year,quarter,x\n1959,4,1\n1960,1,2\n", "1959Q4"),
        ("Year,Month,x\n2020,Nov,1\n2020,Dec,2\n", "2020-11"),
        ("year,month,day,x\n2020,1,2,1\n2020,1,3,2\n", "2020-01-02"),
        ("Date;Time;x\n13/03/2004;18.00.00;1\n13/03/2004;19.00.00;2\n", "2004-03-13 18:00"),
    ],
)
def test_a_time_over_several_columns(load, content, first):
    table = load(content)
    assert table.times(guess_time(table, [])).label(0) == first


def test_ids_stay_text_and_a_late_decimal_counts(load):
    table = load("id,x\n" + "058875,1\n" * 2000 + "7,1.6\n")
    assert (table.text("id")[0], table.numbers("x")[-1]) == ("058875", 1.6)


def test_one_column_with_decimal_commas_and_a_bare_quote(load):
    assert_array_equal(load("x\n1,5\n2,25\n0,5\n").numbers("x"), [1.5, 2.25, 0.5])
    assert load('item,x\n5" pipe,1\nnut,2\n').text("item").to_list() == ['5" pipe', "nut"]


CODED = "date,x\n" + "".join(f"2024-01-{day:02},{-200 if day % 7 == 0 else day}\n" for day in range(1, 21))


@pytest.mark.parametrize(
    ("content", "message", "flags"),
    [
        (
            "date,x\n01/02/2024,1\n01/03/2024,2\n",
            "line 2.*--dates day-first or --dates month-first",
            {"dates": "day-first"},
        ),
        ("date\tx\n2024-01-01\t1,234\n2024-01-02\t2,345\n", "line 2.*--decimal", {"decimal": ","}),
        (CLEAN + "\nAnnual\nyear,café\n2023,5\n", "line 7.*--lines 1:5", {"lines": "1:5"}),
        (CODED, "line 8.*--missing -200", {"missing": ("-200",)}),
        (CLEAN.replace("-0.25", "about 3"), 'line 3.*"about 3".*--missing', {"missing": ("about 3",)}),
        (workbook("xlsx", ("One", "Two")), '"One", "Two".*--sheet', {"sheet": "two"}),
    ],
    ids=range(6),
)
def test_doubt_is_refused_with_the_flag_that_settles_it(load, content, message, flags):
    with pytest.raises(DataError, match=message):
        series(load(content))
    assert np.nanmin(series(load(content, **flags))[1]) > -1


def sparse_sheet():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(file)
    return file.getvalue()


def zip_bomb():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", b"")
        archive.infolist()[0].file_size = 2 << 30
    return file.getvalue()


REFUSED = {
    "is empty": "",
    "no rows": "date,x\n",
    "line 3.*infinite": CLEAN.replace("-0.25", "inf"),
    "line 3.*not a time": CLEAN.replace("01-12", "02-30"),
    "line 3.*needs a time": CLEAN.replace("2024-01-12", ""),
    "line 2.*more fields": CLEAN.replace("1120.5", "1,120.5"),
    "line 3.*does not close": CLEAN.replace("-0.25", '"-0.25'),
    "Name every column": "date,x\n2024-01-01,12,50\n2024-01-02,12,75\n",
    'line 4.*"#DIV/0!"': "x\n5\n#N/A\n#DIV/0!\n-1\n-2\n-1\n",
    "another currency": CLEAN.replace("1120.5", "$1").replace(",3", ",€3"),
    "no time zone": "date,x\n2024-01-01T10:00Z,1\n2024-01-02T10:00,1\n",
    "not text": bytes(range(256)) * 9,
    "cut short": FORMS["gzip"][:-9],
    "damaged": FORMS["parquet"][:-9],
    "line of over": "x" * (3 << 20),
    "200 times": gzip.compress(b"1\n" * (1 << 22), 9) * 20,
    "cells": sparse_sheet(),
    "unpacks": zip_bomb(),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_files_are_refused_with_the_cause(load, message):
    with pytest.raises(DataError, match=message):
        series(load(REFUSED[message]))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("shop,x\na,10\na,11\na,10\nSum,31\n", 3),
        ("shop,x\na,10\na,11\na,10\n,31\n", 3),
        ("x\n10\n11\n10\n\n31\n", 3),
        ("x\n10\n11\n10\n31\n", 4),
        ("shop,x\na,10\na,11\na,10\nTotal Energies,12\n", 4),
        ("date,x,note\n2024-01-01,10,\n2024-01-02,11,\n2024-01-03,10,\n2024-01-04,3,total outage\n", 4),
    ],
)
def test_only_a_real_total_is_skipped_and_that_is_said(load, content, rows):
    table = load(content)
    assert len(table) == rows
    assert any("footer" in note or "totals" in note for note in map(str, table.notes)) == (rows == 3)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("date>2016", 2),
        ("date<=2016-12", 2),
        ("date=2016-12-31", 2),
        ("date!=31/12/2016", 2),
        ("date<2017-01-01 12:00", 3),
    ],
)
def test_a_period_in_a_condition_is_the_whole_of_it(load, condition, rows):
    table = load("date,x\n31/12/2016 00:00,1\n31/12/2016 12:00,2\n01/01/2017 00:00,3\n01/01/2017 12:00,4\n")
    assert len(where(table, [condition])) == rows


def test_a_misspelt_column_gets_the_nearest(load):
    with pytest.raises(DataError, match='Did you mean "date"'):
        load(CLEAN).numbers("dtae")


@settings(max_examples=100)
@given(
    st.lists(st.integers(-(10**9), 10**9).map(lambda cents: cents / 100), min_size=3, max_size=30),
    st.dates(datetime.date(1971, 1, 1), datetime.date(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%d %b %Y", "%B %d, %Y"]),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.tuples(st.booleans(), st.booleans(), st.sampled_from(["", "£", "€"])),
)
def test_generated_tables_round_trip(load, values, start, layout, marks, encoding, end, extras):
    (delimiter, decimal), (title, grouped, currency) = marks, extras
    days = [start.replace(day=13) + datetime.timedelta(i) for i in range(len(values))]
    swap = str.maketrans(",.", ".,") if decimal == "," else {}
    rows = [
        ("date", "größe"),
        *(
            (day.strftime(layout), currency + f"{x:{',' * grouped}.2f}".translate(swap))
            for day, x in zip(days, values, strict=True)
        ),
    ]
    lines = [delimiter.join(f'"{cell}"' if delimiter in cell else cell for cell in row) for row in rows]
    table = load(end.join(["A report", ""] * title + lines).encode(encoding))
    assert series(table)[0] == days
    assert_allclose(table.numbers("Größe"), values)


PIECES = [
    *'0129,;.:-/ \t\n\n"%$eT',
    "2024",
    "-01-",
    "Jan",
    "Q1",
    "date",
    "x",
    "NA",
    "Total",
    "10:00",
    "{",
    "\u0663",
]


@settings(max_examples=200)
@given(
    st.sampled_from(["", "date,x\n", "date,x\n2024-01-01,1\n"]),
    st.lists(st.sampled_from(PIECES), max_size=25),
)
def test_any_text_is_read_or_cleanly_refused(load, start, pieces):
    try:
        times, values = series(load(start + "".join(pieces)))
    except BideError as error:
        times, values = [error], np.zeros(1)
    assert len(times) == len(values) > 0
    assert not np.isinf(values).any()


@given(
    st.text("0123456789.,-e%/ dymowk$", max_size=8),
    st.sampled_from([parse_number, parse_duration, parse_rate]),
)
@settings(max_examples=150)
def test_any_flag_is_parsed_or_cleanly_refused(text, parse):
    try:
        parsed = parse(text)
    except BideError as error:
        parsed = len(str(error))
    assert np.isfinite(parsed if np.isscalar(parsed) else parsed.amount)


def test_quantities():
    assert (parse_number("1,200"), parse_number("12%"), parse_duration("2 weeks")) == (1200, 0.12, (2, 7))
    assert parse_rate("3/10d") == (3, (10, 1))


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(pl.DataFrame({"=a": ["=1+1", "+cmd|x", "@x", "-5", "plain"]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["'=a", "'=1+1", "'+cmd|x", "'@x", "-5", "plain"]
