"""CSV, TSV and whitespace tables."""

import csv
import io
import itertools
import re
from contextlib import suppress
from dataclasses import replace

import polars as pl

from bide._errors import DataError
from bide._text import count
from bide.tables.cells import has_text
from bide.tables.layout import SAMPLE, find_header, line_range, tidy
from bide.tables.table import Reading, Table
from bide.tables.totals import SURE_LABEL, TIME_WORD

LONGEST_LINE = 1 << 20
MOST_COLUMNS = 20_000
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
_NUMBER = re.compile(r"[-+(]?[$€£]?\d[\d.]*(?:,\d+)+(?:\.\d+)?[%)€]?")
_ONE_VALUE = re.compile(r"-?\d{1,3}( \d{3})+([.,]\d+)?|.*(\d:\d\d|[A-Za-z€$£%]).*")  # though it holds spaces


def read_delimited(source: str, text: str, reading: Reading) -> Table:
    first, last = line_range(reading)
    text = text[_line_start(text, (first or 1) - 1) : None if last is None else _line_start(text, last)]
    lines = _sample(text)
    named = {"tab": "\t", "\\t": "\t", "space": " "}.get(reading.delimiter or "", reading.delimiter)
    if named is not None and (len(named.encode()) != 1 or named in '"\n\r'):
        raise DataError(f"--delimiter must be one character, or tab or space, but is {named!r}.")
    delimiter = named or _delimiter(lines)
    rows, starts = _split(lines, delimiter)
    at = 0 if first else find_header(rows)
    header, skip = (None, 0) if at is None else (rows[at], starts[at + 1])
    widths = sorted(len(row) for row in rows[0 if at is None else at + 1 :] if any(row)) or [0]
    usual = widths[len(widths) // 2]
    if delimiter == " " and at is not None and len(rows[at]) > usual:
        wide = re.split(r"\s{2,}", lines[at].strip())  # names may hold single spaces, or follow a #
        uncommented = rows[at][rows[at][0] == "#" :]
        header = next((names for names in (wide, uncommented) if len(names) == usual), header)
    width = max(usual, len(header or ()), 1)
    if width > MOST_COLUMNS:
        raise DataError(f"{source} has {width:,} columns, and bide reads up to {MOST_COLUMNS:,}.")
    body = _parse(source, text, skip, delimiter, width + 1, skip + (first or 1))

    def line_of(row: int) -> int:
        inside = body[: max(row, 0)].select(pl.all().str.count_matches("\n").sum()).to_numpy().sum().item()
        return (first or 1) + skip + row + inside

    if header is not None:
        if len(header) == width - 1 and _has_row_names(header, body) and not _split_number(body, delimiter):
            header = ["", *header]  # R and others leave the first column's name out
        extra = body.to_series(len(header))
        long = has_text(extra) & ~extra.str.contains(SURE_LABEL)  # a totals row may add its label
        if long.any():
            line = line_of(long.arg_true()[0])
            raise DataError(
                f"{source}, line {line}, has more fields than the header's {len(header)}. Name every "
                "column, or put quotes round cells that hold the delimiter. If the table starts there, add "
                f"--lines {line}:. If it has ended, add --lines {first or ''}:{line - 1}."
            )
    table = tidy(source, rows[: at or 0], header, body, line_of, replace(reading, delimiter=delimiter))
    if '"' in text and (inside := line_of(body.height) - line_of(0) - body.height):
        table.notes.append(f"read {count(inside, 'line')} as the rest of a quoted cell")
    return table


def _has_row_names(header: list[str], body: pl.DataFrame) -> bool:
    """Whether the field that has no name can only be the first, which then differs from row to row."""
    head = body.head(50).filter(has_text(body.head(50).to_series(len(header))))
    first = head.to_series()
    if head.is_empty() or first.is_duplicated().any() or not has_text(first).all():
        return False
    for j, name in enumerate(header):
        # A name such as "Date" must fit the next column, and not the one that it stands over.
        if any(map(TIME_WORD.fullmatch, re.split(r"[\W_]+", name))):
            here, beside = head.to_series(j), head.to_series(j + 1).cast(pl.Float64, strict=False)
            in_order = beside.is_sorted() or beside.is_sorted(descending=True)
            if here.str.contains(r"^\s*(19|20)\d\d|\d[-/:]\d").all() or not in_order:
                return False
    return not first.str.contains(r"^\s*-?\d{1,3}\.\d+$").all()  # those are measurements


def _split_number(body: pl.DataFrame, delimiter: str) -> bool:
    """Whether two fields may be one number with a bare comma in it, unless the rows are numbered."""
    head = body.head(50).filter(pl.first().is_not_null())
    digits = [cells.str.contains(r"^-?\d+$").all(ignore_nulls=False) for cells in head]
    tails = [cells.str.contains(r"^\d+(\.\d+)?$").all(ignore_nulls=False) for cells in head]
    numbered = head.to_series().cast(pl.Int64, strict=False).diff()[1:].eq(1).all(ignore_nulls=False)
    return delimiter == "," and not numbered and any(a and b for a, b in zip(digits, tails[1:], strict=False))


def check_lines(source: str, data: bytes) -> None:
    half = LONGEST_LINE // 2
    for start in range(0, len(data) - LONGEST_LINE, half):
        if all(data.find(end, start, start + LONGEST_LINE) < 0 for end in (b"\n", b"\r")):
            raise DataError(f"{source} has a line of over {LONGEST_LINE >> 20} MB. Is it a table?")


def _sample(text: str) -> list[str]:
    """The first lines, and fewer of them if they are very long."""
    end = text.find("\n", max(LONGEST_LINE, _line_start(text, 12))) + 1 or len(text)
    return text[: min(end, _line_start(text, SAMPLE))].split("\n")


def _line_start(text: str, line: int) -> int:
    at = 0
    for _ in range(line):
        at = text.find("\n", at) + 1
        if not at:
            return len(text)
    return at


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows of a sample, and the line at which each starts."""
    if delimiter == " ":
        rows = [[cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)] for line in lines]
        return rows, list(range(len(lines) + 1))
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows, starts = [], [0]
    with suppress(csv.Error):  # a quote that never closes, which the full read reports
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num)
    return rows or [[]], [*starts, len(lines)]


def _delimiter(lines: list[str]) -> str:
    """The one that gives the longest run of rows with the same number of fields."""
    if re.fullmatch(r'"?sep=[,;|\t]"?', lines[0]):
        return lines[0].strip('"')[4]
    lines = [line for line in lines if line.strip()]
    runs = {}
    for delimiter in "\t;|, ":
        rows = _split(lines, delimiter)[0]
        groups = [list(run) for width, run in itertools.groupby(rows, len) if width > 1]
        run = max(groups, key=len, default=[])
        marked = (cell for row in run for cell in row if re.search("[,;|]", cell))
        if delimiter == " " and not all(map(_NUMBER.fullmatch, marked)):
            run = []
        headed = bool(run) and (
            rows[0] is run[0] or len(run[0]) > 2 or find_header(run) is not None or _named(rows, run)
        )
        whole = {",": _NUMBER, " ": _ONE_VALUE}.get(delimiter)
        one_column = whole is not None and all(whole.fullmatch(delimiter.join(row)) for row in run)
        if len(run) >= min(2, len(lines)) and (headed or not one_column or _counts(run)):
            runs[delimiter] = len(run)
    # No line holds a tab then, so the file is one column.
    return max(runs, key=lambda delimiter: runs[delimiter], default="\t")


def _named(rows: list[list[str]], run: list[list[str]]) -> bool:
    """Whether a header of the run's width stands above it, with a row of another width between them."""
    at = find_header(rows)
    below = [] if at is None or len(rows[at]) != len(run[0]) else rows[at + 2 : at + 3]
    return any(row is run[0] for row in below)


def _counts(run: list[list[str]]) -> bool:
    """Whether the first fields are the row numbers 1, 2, 3, rather than the whole parts of decimals."""
    return len(run) > 5 and [row[0] for row in run] == [str(i + 1) for i in range(len(run))]


def _parse(source: str, text: str, skip: int, delimiter: str, width: int, first_line: int) -> pl.DataFrame:
    """The lines after the first `skip`, as so many columns of text."""
    schema, start = dict.fromkeys(map(str, range(width)), pl.String), _line_start(text, skip)
    if start == len(text):
        return pl.DataFrame(schema=schema)
    if delimiter == " ":
        cells = pl.first().str.extract_all(r'"[^"]*"|\S+')
        fields = pl.DataFrame([text[start:].split("\n")]).select(cells)
        return fields.select(
            pl.first().list.get(j, null_on_oob=True).str.strip_chars('"').alias(str(j)) for j in range(width)
        )

    def parse(text: str, skip: int = 0) -> pl.DataFrame:
        return pl.read_csv(
            text.encode(),
            has_header=False,
            skip_lines=skip,
            schema=schema,
            separator=delimiter,
            truncate_ragged_lines=True,
            missing_columns="insert",
        )

    if '"' not in text or f'{delimiter} "' not in text:
        with suppress(pl.exceptions.PolarsError):
            return parse(text, skip)
    # Polars refuses a bare quote, as in 5" pipe, and misses one after a space. Write those out properly.
    reader = csv.reader(io.StringIO(text[start:]), delimiter=delimiter, skipinitialspace=True, strict=True)
    proper = io.StringIO()
    writer, line = csv.writer(proper, delimiter=delimiter, lineterminator="\n"), first_line
    try:
        for row in reader:
            writer.writerow(row)
            line = first_line + reader.line_num
    except csv.Error:
        raise DataError(
            f'{source}, line {line}, has a quote that does not close. Write "" for one in a cell.'
        ) from None
    return parse(proper.getvalue())
