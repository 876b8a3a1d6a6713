"""Readings regressed on the given columns, about a level that drifts.

The readings and each term go through the same local-level filter. Least squares on their surprises is then
the exact regression (de Jong's augmented filter), so a column gets no credit for drifting as the level does.
Each coefficient is, at even odds, either 0 or of a size that explains a share of the readings' variance.
That prior has no units. Its posterior is followed one coefficient at a time (Carbonetto and Stephens).
"""

import math

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import Record, kernel, step
from bide.filtering.auto.family import to_scale
from bide.filtering.given import terms
from bide.filtering.given.terms import (
    COEFFICIENT,
    DOUBT,
    FIT,
    HIGH,
    LEVEL,
    LOW,
    MEAN,
    PRODUCT,
    PRODUCTS,
    SURPRISE,
    GivenRows,
    add_terms,
    effect_of,
    moved,
    note_entries,
    term_at,
    value_of,
)
from bide.filtering.learner import Memory
from bide.filtering.series import Series

_KEPT = 1 - 1 / 500  # of the sums at each reading: a yearly holiday in daily rows is still remembered
_PRIOR_SHARE = 0.1  # of the variance; with more, one or two promotions are taken at their word
_FEWEST = 4.0  # surprises, before their variance means anything
_OUTLIER = 4.0  # deviations; a residual is cut back to this
_TAIL = 2.5  # what is cut off counts against a fit as under Student's t with 4 degrees of freedom
_EXACT = 1e-12  # of the readings' variance: a fit that leaves less is exact but for rounding

_GAINS = (0.02, 0.1, 0.3, 0.6, 0.9)  # of the level; coefficients hardly differ between neighbours
_MOST_ZEROS = 0.2  # of the readings: closed days suit the log scale, and sparse demand does not
_TEXTS = 24  # that get a term of their own; any more share the effect of not being blank
_FILL_GAIN = 0.3  # a blank number is taken to be like the last few
_EARLY = 6  # rows
_GLITCH = 10.0  # times the range of all later readings
_SWEEPS = 20  # enough for columns that are correlated


@step
def learn(fit: Record, table: Floats, cells: GivenRows, row: int, reading: float) -> None:
    """Add a reading to the sums."""
    add_terms(fit, table, cells, row)
    z, first = to_scale(reading, fit["origin"], fit["floor"]), math.isnan(fit["level"])
    explained = leverage = 0.0
    for place in range(int(fit["terms"])):
        term = table[term_at(fit, place)]
        value = value_of(term, cells, row)
        if first or math.isnan(term[LEVEL]):
            term[LEVEL] = value
        term[SURPRISE] = value - term[LEVEL] if value == value else 0.0
        if value == value:
            term[LOW], term[HIGH] = min(term[LOW], value), max(term[HIGH], value)
        if term[SURPRISE] != 0:
            explained += term[MEAN] * term[SURPRISE]
            known = term[PRODUCTS + place]
            leverage += term[SURPRISE] ** 2 / known if known > 0 else math.inf
    if first:
        fit["level"], fit["doubt"] = z, 1.0
    else:
        spread = 1 + fit["doubt"] + fit["drift"] * (cells.times[row] - fit["read_at"])
        residual = _cut_back(fit, z - fit["level"] - explained, spread + leverage)
        _add(fit, table, explained + residual, spread)
    fit["read_at"] = cells.times[row]


@step
def _cut_back(fit: Record, residual: float, spread: float) -> float:
    most = _OUTLIER * math.sqrt(fit["variance"] * spread) if fit["variance"] > 0 else math.inf
    if abs(residual) <= most:
        return residual
    fit["penalty"] += 2 * _TAIL * math.log(abs(residual) / most)
    return math.copysign(most, residual)


@step
def _add(fit: Record, table: Floats, surprise: float, spread: float) -> None:
    """`spread` is the surprise's variance, over that of the noise."""
    gain = fit["doubt"] = 1 - 1 / spread
    fit["level"] += gain * surprise
    fit["readings"] = _KEPT * fit["readings"] + 1
    fit["squares"] = _KEPT * fit["squares"] + surprise**2 / spread
    fit["penalty"] += math.log(spread) / 2
    for place in range(int(fit["terms"])):
        term = table[term_at(fit, place)]
        term[LEVEL] += gain * term[SURPRISE]
        weighted = term[SURPRISE] / spread
        term[PRODUCT] = _KEPT * term[PRODUCT] + weighted * surprise
        for other in range(int(fit["terms"])):
            added = weighted * table[term_at(fit, other)][SURPRISE]
            term[PRODUCTS + other] = _KEPT * term[PRODUCTS + other] + added


@step
def _left_for(fit: Record, table: Floats, place: int) -> float:
    """A term's product with what all the terms leave unexplained."""
    term = table[term_at(fit, place)]
    left = term[PRODUCT]
    for other in range(int(fit["terms"])):
        left -= term[PRODUCTS + other] * table[term_at(fit, other)][MEAN]
    return left


@step
def solve(fit: Record, table: Floats) -> float:
    """Bring each coefficient up to date once, and return how many are likely not to be 0."""
    total, likely = fit["squares"], 0.0
    if fit["readings"] < _FEWEST or not total > 0:
        return likely
    unexplained = total
    for place in range(int(fit["terms"])):
        term = table[term_at(fit, place)]
        unexplained += term[DOUBT] - term[MEAN] * (term[PRODUCT] + _left_for(fit, table, place))
    variance = fit["variance"] = max(unexplained, _EXACT * total) / fit["readings"]
    share = total / (total + variance / _PRIOR_SHARE)
    for place in range(int(fit["terms"])):
        term = table[term_at(fit, place)]
        size = term[PRODUCTS + place]
        mean = share * (term[MEAN] + _left_for(fit, table, place) / size) if size > 0 else 0.0
        explained = mean * size * mean
        chance = 1 / (1 + math.exp(-explained / (2 * share * variance)) / math.sqrt(1 - share))
        term[MEAN] = chance * mean
        term[DOUBT] = chance * (share * variance + (1 - chance) * explained) if size > 0 else 0.0
        _use(fit, term, term[MEAN] if chance > 0.5 else 0.0)
        likely += chance if size > 0 else 0.0
    return likely


@step
def _use(fit: Record, term: Floats, coefficient: float) -> None:
    """The effect stays as it was at the term's recent level, so that what is left does not jump."""
    if coefficient != term[COEFFICIENT]:
        fit["offset"] -= (coefficient - term[COEFFICIENT]) * term[LEVEL]
        fit["in_use"] += int(coefficient != 0) - int(term[COEFFICIENT] != 0)
        term[COEFFICIENT] = coefficient


# From the training rows: whether effects add or multiply, how the level drifts, and the coefficients.


def fitted(past: Series, cells: GivenRows) -> tuple[Memory, Floats]:
    """The likeliest regression for each series, and the readings with its effects taken out."""
    readings, past = past.values, _without_early_glitches(past)
    low, high = past.reduce(np.fmin, past.values), past.reduce(np.fmax, past.values)
    least = past.reduce(np.fmin, np.where(past.values > 0, past.values, np.nan))
    zeros = past.reduce(np.add, past.values == 0) / past.reduce(np.add, ~np.isnan(past.values)).clip(1)
    floor = np.where((low >= 0) & (zeros <= _MOST_ZEROS), least / 2, np.nan)
    # On the log scale, a unit of misfit is as large as the reading.
    slopes = np.log(np.maximum(past.values, np.repeat(floor, past.lengths)))
    stretch = np.where(floor > 0, past.reduce(np.add, np.nan_to_num(slopes)) - _first(past, slopes), np.inf)
    plain, logged = _blank(past, cells, np.nan_to_num(low), np.nan), _blank(past, cells, high, floor)
    best, lowest = plain.copy(), np.full(len(low), np.inf)
    for blank, added in ((plain, 0.0), (logged, stretch)):
        for gain in _GAINS if np.isfinite(added).any() else ():
            trial, misfit = blank.copy(), np.empty(len(low))
            trial.states["drift"] = gain**2 / (1 - gain)
            _train(past.values, past.starts, cells, trial, misfit)
            better = misfit + added < lowest
            lowest[better] = (misfit + added)[better]
            best.states[better], best.tables[better] = trial.states[better], trial.tables[better]
    fills = _entry(plain.tables, plain.states, terms.FILL)
    rest = np.empty(len(past.values))
    _entry(best.tables, best.states, terms.FILL)[:] = fills
    _take_out(readings, past.starts, cells, best, rest)
    _entry(best.tables, best.states, terms.FILL)[:] = fills  # the rows are about to be gone through again
    return best, readonly(rest)


def _without_early_glitches(past: Series) -> Series:
    """In its first rows the regression has no variance by which to tell an outlier, so later ones do."""
    early = np.arange(len(past.values)) - np.repeat(past.starts[:-1], past.lengths) < _EARLY
    later = np.where(early, np.nan, past.values)
    low, high = past.reduce(np.fmin, later), past.reduce(np.fmax, later)
    slack = np.where((high > low) & (past.lengths >= 2 * _EARLY), _GLITCH * (high - low), np.inf)
    beyond = abs(past.values - np.repeat((low + high) / 2, past.lengths)) > np.repeat(slack, past.lengths)
    return past._replace(values=readonly(np.where(beyond, np.nan, past.values)))


def _first(past: Series, column: Floats) -> Floats:
    """Each series' first entry that is not NaN, or else 0."""
    place = past.reduce(np.fmin, np.where(np.isnan(column), np.nan, np.arange(len(column))))
    return np.append(column, 0.0)[np.nan_to_num(place, nan=-1).astype(int)]


def _entry(tables: Floats, fits: Record, entry: int) -> Floats:
    """A view of one entry of the numbers' terms, by series and column."""
    return tables[:, entry :: terms.PRODUCTS + int(fits["room"][0])][:, : int(fits["columns"][0])]


def _blank(past: Series, cells: GivenRows, origin: Floats, floor: Floats | float) -> Memory:
    """Before the first row, on one scale. On the log scale, a column of positive numbers is logged too."""
    count, columns = len(origin), cells.numbers.shape[1]
    entries = np.column_stack([past.reduce(np.add, ~np.isnan(x)) for x in cells.numbers.T])
    room = 2 * columns + _TEXTS * bool((entries == 0).any())  # a column that is blank so far may be of texts
    fits, tables = np.zeros(count, FIT), np.zeros((count, room * (terms.PRODUCTS + room)))
    fits["columns"] = fits["terms"] = columns
    fits["room"], fits["origin"], fits["floor"], fits["level"] = room, origin, floor, np.nan
    least = np.column_stack([past.reduce(np.fmin, x) for x in cells.numbers.T])
    total = np.column_stack([past.reduce(np.add, np.nan_to_num(x)) for x in cells.numbers.T])
    first = np.column_stack([_first(past, x) for x in cells.numbers.T])
    # A column that is mostly blank, such as a discount, means none by it. Its stand-in must then keep still.
    sparse = (entries > 0) & (2 * entries < past.lengths[:, None])
    start = {
        terms.COLUMN: np.arange(columns),
        terms.CODE: terms.NUMBER,
        terms.FLOOR: np.where((least > 0) & (fits["floor"][:, None] > 0), least / 2, np.nan),
        terms.FILL: np.select([sparse, entries > 0], [total / entries.clip(1), first], np.nan),
        terms.FILL_GAIN: np.where(sparse, 0.0, _FILL_GAIN),
        terms.LOW: np.inf,
        terms.HIGH: -np.inf,
    }
    for entry, value in start.items():
        _entry(tables, fits, entry)[:] = value
    return Memory(fits, tables)


@kernel.without_allocation
def _train(y: Floats, starts: Ints, cells: GivenRows, memory: Memory, misfit: Floats) -> None:
    """`misfit` is minus the log likelihood, with Schwarz's charge for each coefficient."""
    for i in range(len(misfit)):
        fit, table, count, likely = memory.states[i], memory.tables[i], -1, 0.0
        for t in range(starts[i], starts[i + 1]):
            note_entries(fit, table, cells, t)
            if y[t] == y[t]:
                learn(fit, table, cells, t, y[t])
                solve(fit, table)
                count += 1
        for _ in range(_SWEEPS):
            likely = solve(fit, table)
        misfit[i] = math.inf
        if fit["variance"] > 0:
            misfit[i] = fit["penalty"] + (count * math.log(fit["variance"]) + likely * math.log(count)) / 2


@kernel.without_allocation
def _take_out(y: Floats, starts: Ints, cells: GivenRows, memory: Memory, rest: Floats) -> None:
    """Effects are measured from their mean, so that what is left is of the readings' own size."""
    for i in range(len(memory.states)):
        fit, table, total = memory.states[i], memory.tables[i], 0.0
        fit["offset"] = 0.0
        for t in range(starts[i], starts[i + 1]):
            note_entries(fit, table, cells, t)
            rest[t] = effect_of(fit, table, cells, t)[0]
            total += rest[t]
        fit["offset"] = -total / max(starts[i + 1] - starts[i], 1)
        for t in range(starts[i], starts[i + 1]):
            rest[t] = moved(fit, y[t], -(rest[t] + fit["offset"]))[0]
