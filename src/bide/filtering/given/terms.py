"""The terms of one series' regression, and their summed effect on a row.

A column gives a term for its number, one for being blank, and one for each text in it. A blank is thus
learnt like a holiday: it may mean none, or unknown. Terms vary in number, so they are kept in the table.
"""

import math
from typing import NamedTuple

from bide._checks import Floats
from bide._jit import Record, inlined, record, step
from bide.filtering.auto.family import from_scale, to_scale

MOST_COLUMNS = 32

FIT = record(
    *("columns", "terms", "room"),  # how many there are, and how many terms would fit
    *("origin", "floor"),  # the readings' scale: logarithms, unless the floor is NaN
    *("drift", "level", "doubt", "read_at"),  # a local level, with noise of variance 1
    *("readings", "squares", "variance", "penalty"),
    *("offset", "in_use"),
)

# A term's entries. Its products with every term follow them.
COLUMN, CODE, FLOOR, FILL, FILL_GAIN, LOW, HIGH = range(7)
LEVEL, SURPRISE, PRODUCT, MEAN, DOUBT, COEFFICIENT, PRODUCTS = range(7, 14)
NUMBER, BLANK = -1.0, -2.0  # a text's code is never negative

_BEYOND = 0.5  # of the range seen: an effect is carried no further, so that a slip does not explode
_IN_PROPORTION = 0.3  # how far a forecast's elasticity may be from 1, since its own errors lower the estimate


class GivenRows(NamedTuple):
    """The given columns, with a row for each time. A cell has a number, a text's code, or NaN for both."""

    times: Floats
    numbers: Floats
    codes: Floats


@inlined
def width_of(fit: Record) -> int:
    """How much of the table the terms take."""
    return int(fit["room"] * (PRODUCTS + fit["room"]))


@inlined
def term_at(fit: Record, place: int) -> slice:
    size = PRODUCTS + int(fit["room"])
    return slice(place * size, (place + 1) * size)


@inlined
def code_of(cells: GivenRows, row: int, column: int) -> float:
    if cells.numbers[row, column] == cells.numbers[row, column]:
        return NUMBER
    return BLANK if math.isnan(cells.codes[row, column]) else cells.codes[row, column]


@inlined
def value_of(term: Floats, cells: GivenRows, row: int) -> float:
    """NaN for a number that has never had an entry."""
    column = int(term[COLUMN])
    if term[CODE] != NUMBER:
        return 1.0 if code_of(cells, row, column) == term[CODE] else 0.0
    number = cells.numbers[row, column]
    number = number if number == number else term[FILL]
    return to_scale(number, term[FLOOR], term[FLOOR]) if term[FLOOR] > 0 else number


@step
def note_entries(fit: Record, table: Floats, cells: GivenRows, row: int) -> None:
    """Keep up what stands in for a blank number."""
    for column in range(int(fit["columns"])):
        term, number = table[term_at(fit, column)], cells.numbers[row, column]
        if math.isnan(term[FILL]):
            term[FILL] = number
        elif number == number:
            term[FILL] += term[FILL_GAIN] * (number - term[FILL])


@step
def has_term(fit: Record, table: Floats, column: int, code: float) -> bool:
    known = code == NUMBER
    for place in range(int(fit["columns"]), int(fit["terms"])):
        term = table[term_at(fit, place)]
        known |= term[COLUMN] == column and term[CODE] == code
    return known


@step
def _is_forecast(fit: Record, term: Floats) -> bool:
    """Whether the readings have been in proportion to a column's numbers, in whatever units."""
    if fit["floor"] > 0:
        return term[FLOOR] > 0 and abs(term[COEFFICIENT] - 1) < _IN_PROPORTION
    level = from_scale(fit["level"], fit["origin"], fit["floor"])[0]
    size = max(abs(level), abs(term[COEFFICIENT]) * (term[HIGH] - term[LOW]))
    return abs(term[COEFFICIENT] * term[LEVEL] - level) < _IN_PROPORTION * size


@step
def capped(fit: Record, term: Floats, value: float) -> float:
    """A term's value, as far as its effect is carried. A forecast of the readings is followed anywhere."""
    slack = _BEYOND * (term[HIGH] - term[LOW])
    within = min(max(value, term[LOW] - slack), term[HIGH] + slack)
    return value if within != value and _is_forecast(fit, term) else within


@step
def add_terms(fit: Record, table: Floats, cells: GivenRows, row: int) -> None:
    """Give a term to each text or blank that is new, while there is room. It was 0 in all earlier rows."""
    for column in range(int(fit["columns"])):
        code = code_of(cells, row, column)
        if not has_term(fit, table, column, code) and fit["terms"] < fit["room"]:
            term = table[term_at(fit, int(fit["terms"]))]
            term[COLUMN], term[CODE], term[HIGH] = column, code, 1.0
            fit["terms"] += 1


@step
def effect_of(fit: Record, table: Floats, cells: GivenRows, row: int) -> tuple[float, float]:
    """What the row's columns add, on the readings' scale, and roughly the variance of that estimate."""
    effect, doubt = fit["offset"], 0.0
    for place in range(int(fit["terms"])):
        term = table[term_at(fit, place)]
        if term[COEFFICIENT] != 0:
            value = capped(fit, term, value_of(term, cells, row))
            effect += term[COEFFICIENT] * value
            doubt += fit["variance"] * (value - term[LEVEL]) ** 2 / term[PRODUCTS + place]
    return effect, doubt


@step
def moved(fit: Record, value: float, effect: float) -> tuple[float, float]:
    """A value with an effect added on the readings' scale, and its slope in the value."""
    if effect == 0 or not fit["floor"] > 0 or value != value:
        return value + effect, 1.0
    z = to_scale(value, fit["origin"], fit["floor"])
    after, slope = from_scale(z + effect, fit["origin"], fit["floor"])
    return after, slope / max(value, fit["floor"])
