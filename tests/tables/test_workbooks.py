"""A workbook reads as its author saw it, or is refused in one message."""

import contextlib
import datetime
import io
import random
import zipfile

import openpyxl
import pytest
import xlwt
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from bide import DataError
from bide.tables import Reading, read
from bide.tables.files import read_arms

DAYS = [datetime.date(2024, 3, 1) + datetime.timedelta(i) for i in range(6)]
VALUES = [10.5, 12, 11, 9.25, 14, 13]


def book_of(*names, times=DAYS):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name in names or ["Data"]:
        sheet = book.create_sheet(name)
        for row in [("date", "sales"), *zip(times, VALUES, strict=True)]:
            sheet.append(row)
    return book


def xls_of(times, from_1904=False):
    book = xlwt.Workbook()
    book.dates_1904 = from_1904
    sheet = book.add_sheet("Data")
    for i, row in enumerate([("date", "sales"), *zip(times, VALUES, strict=True)]):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    return book


@pytest.fixture
def saved(tmp_path):
    def save(book, edit=None):
        path = tmp_path / "book"
        book.save(str(path))
        if edit is not None:
            old = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
            with zipfile.ZipFile(path, "w") as new:
                for name in old.namelist():
                    new.writestr(name, edit(old.read(name)))
        return path

    return save


def days(table):
    return [datetime.date(1970, 1, 1) + datetime.timedelta(day) for day in table.times(["date"]).values]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheets_take_no_part_unless_named(saved, state):
    book = book_of("A", "Old", "B")
    book["Old"].sheet_state = state
    assert read_arms([saved(book)], Reading())[1] == ["A", "B"]
    assert len(read(saved(book), Reading(sheet="old"))) == 6


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!"])
def test_error_cells_are_refused(saved, error):
    book = book_of()
    book.active["B4"] = error
    with pytest.raises(DataError) as refusal:
        read(saved(book)).numbers("sales")
    assert f'line 4, has "{error}"' in str(refusal.value)


@pytest.mark.parametrize("value", [b"", b"<v/>", b"<v></v>", b"<v>0</v>"])
def test_a_formula_with_no_saved_value_is_refused_where_it_is_used(saved, value):
    book = book_of()
    book.active["B4"] = "=B3+1"
    table = read(saved(book, lambda xml: xml.replace(b"<v></v>", b"<v />").replace(b"<v />", value)))
    assert days(table) == DAYS
    with pytest.raises(DataError, match=r'line 4, has a formula with no saved value under "sales"'):
        table.numbers("sales")


def test_a_formula_that_was_worked_out_as_zero_is_zero(saved):
    book = book_of()
    book.active["B4"] = "=B3-B3"
    book.calculation.fullCalcOnLoad = False
    table = read(saved(book, lambda xml: xml.replace(b"<v></v>", b"<v />").replace(b"<v />", b"<v>0</v>")))
    assert table.numbers("sales")[2] == 0


@pytest.mark.parametrize("from_1904", [False, True])
def test_day_counts_start_where_the_workbook_says(saved, from_1904):
    zero = datetime.date(1904, 1, 1) if from_1904 else datetime.date(1899, 12, 30)
    counts = [(day - zero).days for day in DAYS]
    assert days(read(saved(xls_of(counts, from_1904)))) == DAYS
    for times in (counts, DAYS):
        book = book_of("A", "B", times=times)
        if from_1904:
            book.epoch = CALENDAR_MAC_1904
        assert days(read(saved(book), Reading(sheet="A"))) == DAYS
        assert days(read_arms([saved(book)], Reading())[0]) == DAYS * 2


@pytest.mark.parametrize("cell", ["XFD1048576", "A1048576", "XFD2"])
def test_stray_formatting_changes_nothing(saved, cell):
    book = book_of()
    book.active[cell].font = Font(bold=True)
    assert list(read(saved(book)).numbers("sales")) == VALUES


def test_a_sheet_cut_short_gives_one_message(saved):
    with pytest.raises(DataError, match="damaged or cut short"):
        read(saved(book_of(), lambda xml: xml.partition(b"9.25")[0]))


@pytest.mark.parametrize("book", [book_of(), xls_of(range(6))], ids=["xlsx", "xls"])
def test_damage_gives_a_table_or_a_message_and_prints_nothing(saved, capfd, book):
    path = saved(book)
    whole = path.read_bytes()
    chance = random.Random(1)
    for _ in range(60):
        at = chance.randrange(8, len(whole))
        path.write_bytes(whole[:at] + chance.choice([b"", b"\0" + whole[at + 1 :]]))
        with contextlib.suppress(DataError):
            assert len(read(path)) <= 7
    assert capfd.readouterr().err == ""
