"""A verdict as plain text."""

import polars as pl

from bide._text import printable
from bide.options.mentions import spelt
from bide.views.verdict import SHOWN, Column, Listing, Verdict, named


def lines_of(verdict: Verdict) -> list[str]:
    """Its notices and what was read are printed apart, since they go with JSON too."""
    lines = [f"{spelt(verdict.headline)} {verdict.cause}".rstrip(), *[""] * bool(verdict.listings)]
    for listing in verdict.listings:
        lines += [*table(listing), ""]
    assumed = [f"Assumed: {'; '.join(verdict.assumptions)}."] * bool(verdict.assumptions)
    scorecard = ["", *table(verdict.scorecard.listing, None), ""] if verdict.scorecard else []
    return [*lines, *map(spelt, verdict.reasons), *assumed, *scorecard]


def table(listing: Listing, most: int | None = SHOWN) -> list[str]:
    from rich.cells import cell_len

    header = [column.title for column in listing.columns]
    cells = [list(map(printable, row)) for row in (header, *listing.cells(listing.rows[:most]))]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = [f"{listing.title}:"] * bool(listing.title)
    for row in cells:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        parts = zip(row, gaps, listing.columns, strict=True)
        lines.append("  ".join(x + gap if column.is_text else gap + x for x, gap, column in parts).rstrip())
    more = len(listing.rows) + 1 - len(cells)
    return lines + [f"... and {more:,} more. --json prints them all."] * (more > 0)


def summary_table(summary: pl.DataFrame, keys: int) -> list[str]:
    """The leading columns of any job's summary, as far as its count of rows."""
    figures = summary[:, keys : summary.columns.index("rows") + 1]
    return table(Listing([*named(summary[:, :keys]), *(Column(each.name, each) for each in figures)]))
