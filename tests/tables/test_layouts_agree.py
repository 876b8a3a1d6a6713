"""One simulated table gives one answer, in whatever layout and container it is written."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import bide

MODEL = {"switch_cost": 2, "noise_var": 1, "process_var": 1}
SHOPS = ["Zürich", "east", "north, upper", "south"]
LONG = {"by": "shop", "value": "sales"}


@st.composite
def tables(draw):
    """Sales by date and shop, to the cent."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shops = SHOPS[: rng.integers(3, 5)]
    dates = pd.date_range("2021-01-01", periods=rng.integers(8, 30), freq=rng.choice(["D", "7D", "MS"]))
    sales = rng.choice([50, 5000]) + rng.normal(size=(len(dates), len(shops))).cumsum(axis=0)
    return pl.DataFrame(
        {
            "date": np.repeat(list(dates.strftime("%Y-%m-%d")), len(shops)),
            "shop": shops * len(dates),
            "sales": sales.round(2).ravel(),
        }
    )


class Layout(NamedTuple):
    """A frame and the options that read it. Only a grid has room for rows `above` and `under` its header."""

    frame: pl.DataFrame
    options: dict
    above: tuple = ()
    under: tuple = ()

    def rows(self):
        return [*self.above, self.frame.columns, *self.under, *self.frame.rows()]


def by_shop(table):
    return table.pivot("shop", index="date")


def by_date(table):
    return table.pivot("date", index="shop")


def total(table, label):
    return table.select(pl.selectors.numeric().sum().round(2), pl.lit("Total").alias(label))


def with_rows(*frames):
    names = max((frame.columns for frame in frames), key=len)
    return pl.concat(frames, how="diagonal").select(names)


def daily_totals(table):
    sums = table.group_by("date").agg(pl.col("sales").sum().round(2), shop=pl.lit("Total"))
    return with_rows(table, sums).sort("date", maintain_order=True)


def shops_of(table):
    return {"value": table["shop"].unique().to_list()}


TITLES = (["Sales by shop"], ["Simulated for a test"], [])
SHAPES = {
    "long": lambda t: Layout(t, LONG),
    "shuffled": lambda t: Layout(t.sample(fraction=1, shuffle=True, seed=0), LONG),
    "newest first": lambda t: Layout(t.reverse(), LONG),
    "shop after shop": lambda t: Layout(t.sort("shop", "date").select("sales", "shop", "date"), LONG),
    "times across": lambda t: Layout(by_date(t), {}),
    "times across, newest first": lambda t: Layout(by_date(t.reverse()), {"by": "shop"}),
    "times across, with a total": lambda t: Layout(
        by_date(t).with_columns(Total=pl.sum_horizontal(pl.exclude("shop"))), {}
    ),
    "a column for each series": lambda t: Layout(by_shop(t), shops_of(t)),
}
SHEETS = {
    "titles": lambda t: Layout(t, LONG, above=TITLES),
    "titles, times across": lambda t: Layout(by_date(t), {}, above=TITLES),
    "units under the header": lambda t: Layout(t, LONG, under=(["", "", "(EUR)"],)),
    "two header rows": lambda t: Layout(
        by_shop(t), shops_of(t), above=(["", *["Sales"] * t["shop"].n_unique()],)
    ),
    "a total below": lambda t: Layout(with_rows(t, total(t, "date")), LONG),
    "a total on top": lambda t: Layout(with_rows(total(t, "date"), t), LONG),
    "a total for each date": lambda t: Layout(daily_totals(t), LONG),
    "a total below times across": lambda t: Layout(with_rows(by_date(t), total(by_date(t), "shop")), {}),
    "a total above columns": lambda t: Layout(with_rows(total(by_shop(t), "date"), by_shop(t)), shops_of(t)),
}


def text(layout, delimiter=",", decimal="."):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(
        [f"{cell:.2f}".replace(".", decimal) if isinstance(cell, float) else cell for cell in row]
        for row in layout.rows()
    )
    return out.getvalue().encode()


def zipped(layout, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sales.csv", text(layout))


def workbook(layout, path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in layout.rows():
        book.active.append(row)
    book.save(path)


def folder(layout, path):
    key = "shop" if "shop" in layout.frame.columns else "date"
    layout.frame.to_pandas().to_parquet(path, partition_cols=[key])


def of_bytes(make):
    return lambda layout, path: path.write_bytes(make(layout))


GRIDS = {
    "csv": of_bytes(text),
    "tsv": of_bytes(lambda layout: text(layout, "\t")),
    "semicolons.csv": of_bytes(lambda layout: text(layout, ";", ",")),
    "utf16.csv": of_bytes(lambda layout: text(layout).decode().encode("utf-16")),
    "csv.gz": of_bytes(lambda layout: gzip.compress(text(layout))),
    "csv.bz2": of_bytes(lambda layout: bz2.compress(text(layout))),
    "csv.xz": of_bytes(lambda layout: lzma.compress(text(layout))),
    "zip": zipped,
    "xlsx": workbook,
}
RECORDS = {
    "jsonl": lambda layout, path: layout.frame.write_ndjson(path),
    "json": of_bytes(lambda layout: json.dumps(layout.frame.to_dicts(), indent=1).encode()),
    "feather": lambda layout, path: layout.frame.write_ipc(path),
    "parquet": lambda layout, path: layout.frame.write_parquet(path),
    "folder": folder,
}
FRAMES = {
    "polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": pl.DataFrame.to_pandas,
    "indexed": lambda frame: frame.to_pandas().set_index(frame.columns[0]),
}


def answer(data, options):
    """Each series' name and figures."""
    result = pl.DataFrame(bide.track(data, summary=True, **MODEL, **options))
    return result.select(pl.first().alias("key"), "decision", "held", "estimate", "revisions", "rows").rows()


@pytest.mark.parametrize("name", SHAPES | SHEETS)
@settings(max_examples=2, phases=[Phase.generate])  # shrinking a seed gains nothing
@given(table=tables())
def test_every_layout_and_container_gives_one_answer(name, table):
    layout, found = (SHAPES | SHEETS)[name](table), {}
    with tempfile.TemporaryDirectory() as scratch:
        for ending, write in (GRIDS | RECORDS if name in SHAPES else GRIDS).items():
            write(layout, path := Path(scratch, f"sales.{ending}"))
            found[ending] = answer(path, layout.options)
    if name in SHAPES:
        found |= {kind: answer(make(layout.frame), layout.options) for kind, make in FRAMES.items()}
    expected = answer(table, LONG)
    assert {kind: rows for kind, rows in found.items() if rows != expected} == {}

    # The common answer is also that of the bare numbers, which no reader has touched.
    for shop, *_, estimate, _, rows in expected:
        own = table.filter(shop=shop)
        assert rows == len(own)
        assert estimate == pytest.approx(bide.track(own["sales"].to_numpy(), **MODEL).estimate[-1])
