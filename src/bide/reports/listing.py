"""Groups side by side in a terminal."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from bide._text import printable
from bide._words import number

SHOWN = 20


def listing(header: Sequence[str], rows: Sequence[Sequence[object]], total: int, left: int = 1) -> str:
    """A plain table of the first `SHOWN` of `total` groups. The first `left` columns align left."""
    from rich.cells import cell_len

    cells = [
        [printable("" if cell is None else str(cell)) for cell in row] for row in (header, *rows[:SHOWN])
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [cell + gaps[i] if i < left else gaps[i] + cell for i, cell in enumerate(row)]
        lines.append("  ".join(padded).rstrip())
    if total > SHOWN:
        lines.append(f"... and {total - SHOWN:,} more. --json prints them all.")
    return "\n".join(lines)


def verdict(result: Any, headline: Any, reasons: Any, group_rows: Any) -> str:
    """A job's headline, with its reasons for one group, or else a table of the groups."""
    if (groups := result.summary.height) == 1:
        return "\n".join([headline(result), *reasons(result)])
    header, rows = group_rows(result, SHOWN)
    table = listing(header, rows, groups, result.keys.width + 1)
    return f"{headline(result)}\n\n{table}\n"


def summary_listing(summary: pl.DataFrame) -> str:
    """The leading columns of any job's summary, as far as its count of rows."""
    first = summary[:SHOWN, : summary.columns.index("rows") + 1]
    cells = [[number(cell) if isinstance(cell, float) else cell for cell in row] for row in first.rows()]
    return listing(first.columns, cells, summary.height)
