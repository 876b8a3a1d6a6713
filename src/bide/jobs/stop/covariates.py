"""--covariate: take out of each total the part that could have been foretold before the test.

With x a unit's covariates less their mean in its period, its total y becomes y - x'theta. One theta serves
both arms: that of the least-squares line through y - R n, where n is the unit's size and R the period's total
over its size (Deng, Xu, Kohavi and Walker, 2013). Each period keeps its total, and so the baseline stands.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints
from bide._errors import DataError
from bide._text import quoted
from bide.jobs.stop.moments import Moments
from bide.jobs.stop.units import Units
from bide.prepare.source import Source
from bide.stopping.experiment.rows import Rows
from bide.tables.guess import is_numeric

_LEVELS = 20  # of a text column, the commonest that get a term each; the rest share the mean
_UNITS_A_TERM = 20  # with fewer, a fit would pass off over 5% of the noise as foretold
_COLLINEAR = 1e-10  # of the largest eigenvalue of the correlations
_IMBALANCE = 12.5  # five standard errors, as a log-likelihood: chance gets there under once in 100,000 tests


class Covariate(NamedTuple):
    """`values` are by row, and NaN where missing. Those of `text` number its levels in sorted order."""

    name: str
    values: Floats
    text: bool


class Periods:
    """Runs of units that are compared with each other."""

    def __init__(self, periods: Floats) -> None:
        self.starts = np.flatnonzero(np.diff(periods, prepend=np.nan) != 0)
        self.lengths = np.diff(self.starts, append=len(periods))

    def mean(self, x: Floats) -> Floats:
        """For each unit, that of its period."""
        return np.repeat((np.add.reduceat(x, self.starts).T / self.lengths).T, self.lengths, axis=0)


def adjusted(rows: Rows, source: Source, names: Sequence[str], units: Units | None) -> Rows:
    """Each variant and its control get their own fit."""
    covariates = [_read(source, name, units) for name in dict.fromkeys(map(source.table.find, names))]
    present = (rows.size > 0) & ~np.isnan(rows.total)
    total, plain = rows.total.copy(), 0
    for first, stop in zip(rows.starts[:-1], rows.starts[1:], strict=True):
        at, arm = np.nonzero(present[first:stop])
        at += first
        foretold = _foretold(rows, at, arm, covariates, len(source.groups))
        if foretold is None:
            plain += 1
        else:
            total[at, arm] -= foretold
    _note(source, [covariate.name for covariate in covariates], plain)
    return rows._replace(total=total)


def adjusted_sums(
    source: Source, moments: Moments, names: list[str], treated: Bools
) -> tuple[Floats, Floats]:
    """The same from sums, whose columns are the total and then the covariates: the totals and squares of
    the cells, by position.
    """
    groups, own = source.groups, slice(len(names) + 1)
    times, total, squares, plain = source.sorted_times(groups), [], [], 0
    for at in map(slice, groups.starts[:-1], groups.starts[1:]):
        cells, periods = groups.order[at], Periods(times[at])
        n, within = moments.rows[cells], moments.products[cells, own, own]
        centre = periods.mean(moments.total[cells, own]) / periods.mean(n[:, None])
        apart = moments.total[cells, own] - n[:, None] * centre
        products = within + apart[:, :, None] * apart[:, None, :] / n[:, None, None]
        low, high = moments.low[cells, own], moments.high[cells, own]
        varied = 1 + np.flatnonzero(low.min(axis=0)[1:] < high.max(axis=0)[1:])
        terms = varied[: int(n.sum() - len(periods.starts)) // _UNITS_A_TERM]
        XX, share = products.sum(axis=0), periods.mean(n * treated[at]) / periods.mean(n)
        largest = np.maximum(high - centre, centre - low).max(axis=0)
        for i in terms:
            variance = products[:, i, i] @ (share * (1 - share))
            _check_balance(
                names[i - 1], apart[:, i] @ treated[at], variance, largest[i], len(groups) * len(terms)
            )
        terms = terms[largest[terms] > _COLLINEAR * np.abs(centre[:, terms]).max(axis=0)]
        scale, weights = np.sqrt(XX[terms, terms]), np.eye(len(XX))[0]
        correlations = XX[np.ix_(terms, terms)] / np.outer(scale, scale)
        weights[terms] = -_theta(correlations, XX[terms, 0] / scale) / scale
        total.append(moments.total[cells, 0] + apart[:, 1:] @ weights[1:])
        squares.append(within @ weights @ weights)
        plain += not len(terms)
    _note(source, names, plain)
    return np.concatenate(total), np.concatenate(squares)


def _note(source: Source, names: list[str], plain: int) -> None:
    """So many groups were left `plain`."""
    note = f"adjusted for {' and '.join(names)}"
    why = "too few units or no variation in them"
    if plain == len(source.groups):
        note = f"not {note}, with {why}"
    elif plain:
        note += f", but for {plain:,} of the groups, with {why}"
    source.table.notes.append(note)


def is_text(cells: pl.Series) -> bool:
    return not (cells.dtype.is_temporal() or is_numeric(cells.drop_nulls().head(200)))


def _read(source: Source, name: str, units: Units | None) -> Covariate:
    table = source.table
    if name in map(table.find, (*source.roles.amounts, *source.roles.sizes, str(source.roles.arm))):
        raise DataError(
            f"{quoted(name)} is part of the test's result, so it was not known before. Leave it out of "
            "--covariate."
        )
    cells = table.cells(name)
    text = is_text(cells)
    if text:
        values = table.text(name).cast(pl.String).rank("dense").cast(pl.Float64).to_numpy()
    elif cells.dtype.is_temporal():
        values = cells.to_physical().cast(pl.Float64).to_numpy()
    else:
        values = table.numbers(name)
    values = source.groups.take(values)
    return Covariate(name, units.constant(name, values) if units else values, text)


def _foretold(rows: Rows, at: Ints, arm: Ints, covariates: list[Covariate], groups: int) -> Floats | None:
    """x'theta for one group's units, which are at these rows and in these arms. None if there is no fit."""
    if len(at) <= _UNITS_A_TERM:
        return None
    periods = Periods(rows.periods[at])
    room = (len(at) - len(periods.starts)) // _UNITS_A_TERM
    terms = [(covariate.name, term) for covariate in covariates for term in _terms(covariate, at)]
    terms.sort(key=lambda named: named[1].dtype == bool)  # where room is short, numbers come first
    terms = terms[:room]
    share = periods.mean(arm.astype(float))
    X = np.zeros((len(terms), len(at)))
    for x, (name, term) in zip(X, terms, strict=True):
        x[:] = term
        spread = np.linalg.norm(x)
        x -= periods.mean(x)
        left = np.linalg.norm(x)
        x *= 1 / left if left > _COLLINEAR * spread else 0.0  # one that only marks periods leaves rounding
        _check_balance(name, x @ arm, x**2 @ (share * (1 - share)), np.abs(x).max(), groups * len(terms))
    if not X.any():
        return None
    y, n = rows.total[at, arm], rows.size[at, arm]
    linear = y - n * periods.mean(y) / periods.mean(n)
    return np.asarray(_theta(X @ X.T, X @ linear) @ X)


def _theta(correlations: Floats, with_totals: Floats) -> Floats:
    return np.asarray(np.linalg.pinv(correlations, _COLLINEAR, hermitian=True) @ with_totals)


def _terms(covariate: Covariate, at: Ints) -> list[Floats | Bools]:
    """The regressors of one covariate. Being missing is one more, so no unit is left out."""
    x = covariate.values[at]
    missing = np.isnan(x)
    known = x[~missing]
    terms: list[Floats | Bools] = [missing] if 0 < len(known) < len(x) else []
    if not len(known) or known.min() == known.max():
        return terms
    if not covariate.text:
        return [np.where(missing, 0.0, x - known.mean()), *terms]
    levels, counts = np.unique(known, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: min(_LEVELS, len(levels) - 1)]
    return [*(x == levels[i] for i in common if counts[i] > 1), *terms]


def _check_balance(name: str, drawn: Any, variance: Any, largest: float, tests: int) -> None:
    """By Bernstein's bound on the chance that the treatment has `drawn` so much of a centred covariate.

    Unlike a t-test, it is not misled by one huge value or a rare level.
    """
    if drawn**2 > (_IMBALANCE + math.log(tests)) * 2 * (variance + abs(drawn) * largest / 3):
        raise DataError(
            f"{quoted(name)} differs between the arms far beyond chance, so it was not known before the "
            "test, or the arms were not drawn at random. Leave it out of --covariate, or check how they "
            "were assigned."
        )
