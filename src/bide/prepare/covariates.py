"""--covariate: take out of each total the part that could have been foretold before the test.

With x a unit's covariates less their mean in its period, its total y becomes y - x'theta. One theta serves
both arms: that of the least-squares line through y - R n, where n is the unit's size and R the period's total
over its size (Deng, Xu, Kohavi and Walker, 2013). Each period keeps its total, and so the baseline stands.
"""

import math
from itertools import compress, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints
from bide._errors import DataError
from bide._text import quoted
from bide.prepare.numbers import Moments
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.guess import is_numeric

BEFORE = " before entry"  # ends the name of the covariate that --outcomes makes
_LEVELS = 20  # of a column of codes, the commonest that get a term each; the rest share the mean
_CODES = 60  # whole numbers that take no more values than this may be codes, as for regions or states
_UNITS_A_TERM = 20  # with fewer, a fit would pass off over 5% of the noise as foretold
_COLLINEAR = 1e-10  # of the largest eigenvalue of the correlations
_IMBALANCE = 12.5  # five standard errors, as a log-likelihood: chance gets there under once in 100,000 tests


class Covariate(NamedTuple):
    """A column that is `numeric`, or `coded` so that each value has its own effect, or may be either."""

    name: str
    numeric: bool
    coded: bool

    @classmethod
    def of(cls, sample: Source, name: str) -> Self:
        table, roles = sample.table, sample.roles
        if name in map(table.find, (*roles.amounts, *roles.sizes, str(roles.arm))):
            raise DataError(
                f"{quoted(name)} is part of the test's result, so it was not known before. Leave it out of "
                "--covariate."
            )
        cells = table.cells(name)
        if not (cells.dtype.is_temporal() or is_numeric(cells.drop_nulls().head(200))):
            return cls(name, False, True)
        values = cls(name, True, False).read(table).drop_nans().unique()
        return cls(name, True, 2 < len(values) <= _CODES and (values % 1 == 0).all())

    @property
    def line(self) -> str:
        return f"line {self.name}"

    @property
    def level(self) -> str:
        return f"level {self.name}"

    def read(self, table: Table) -> pl.Series:
        if not self.numeric:
            return table.text(self.name).cast(pl.String)
        if (cells := table.cells(self.name)).dtype.is_temporal():
            return cells.to_physical().cast(pl.Float64).fill_null(np.nan)
        return pl.Series(table.numbers(self.name))


class _Term(NamedTuple):
    """A regressor's `mean` in each sum. It varies within them only if it has a `column` of the moments."""

    name: str
    mean: Floats
    column: int = -1
    tentative: bool = False  # it takes numbers for codes


def adjust(moments: Moments, sums: pl.DataFrame, covariates: list[Covariate], groups: Ints) -> str:
    """Change the moments' totals in place, with a fit for each of the `groups`. Returns a note on that.

    The `sums` say in which "period" each entry is, whether it is "treated", and the covariates' levels.
    """
    usable, plain = (moments.count > 0) & ~np.isnan(moments.total[:, :2].sum(axis=1)), 0
    for first, stop in pairwise(groups):
        at = first + np.flatnonzero(usable[first:stop])
        plain += not _adjust_one(moments, at, sums[at], covariates, len(groups) - 1)
    note = f"adjusted for {' and '.join(covariate.name for covariate in covariates)}"
    why = "too few units or no variation in them"
    if plain == len(groups) - 1:
        return f"not {note}, with {why}"
    return note + f", but for {plain:,} of the groups, with {why}" * bool(plain)


def _adjust_one(
    moments: Moments, at: Ints, sums: pl.DataFrame, covariates: list[Covariate], groups: int
) -> bool:
    """False if there is no fit."""
    k, total, products = moments.count[at], moments.total[at], np.nan_to_num(moments.products[at])
    periods, period = np.unique(sums["period"].to_numpy(), return_inverse=True)

    def usual(x: Any) -> Floats:
        """For each sum, the mean over the units of its period."""
        return np.asarray(np.bincount(period, k * x) / np.bincount(period, k))[period]

    terms = _terms(k, total, sums, covariates)[: int(k.sum() - len(periods)) // _UNITS_A_TERM]
    if not terms:
        return False
    X = np.array([term.mean - usual(term.mean) for term in terms])
    inner = np.array([np.arange(total.shape[1]) == term.column for term in terms], float)
    squares = k * X**2 + inner @ np.einsum("cii->ic", products)
    treated = sums["treated"].to_numpy()
    share, scale = usual(treated), np.sqrt(squares.sum(axis=1))
    # A term that only marks periods leaves nothing but rounding.
    varied = scale > _COLLINEAR * np.array([np.sqrt(k @ term.mean**2) for term in terms])
    for (name, mean, column, _), x, own in compress(zip(terms, X, squares, strict=True), varied):
        ends = [sums[f"{end} line {name}"].to_numpy() for end in ("low", "high")] if column >= 0 else [mean]
        largest = np.nanmax(np.abs(np.array(ends) - (mean - x)))
        _check_balance(name, k * x @ treated, own @ (share * (1 - share)), largest, groups * len(terms))
    if not varied.any():
        return False
    size = usual(total[:, 1] / k)
    linear = np.zeros(total.shape)  # y - R n, as weights on the moments' columns
    linear[:, 0], linear[:, 1] = 1.0, -usual(total[:, 0] / k) / np.where(size > 0, size, np.inf)
    y, within = (linear * total)[:, :2].sum(axis=1), np.einsum("cij,cj->ci", products, linear)
    XX, Xy = k * X @ X.T + inner @ products.sum(axis=0) @ inner.T, X @ y + inner @ within.sum(axis=0)
    sure = varied & ~np.array([term.tentative for term in terms])
    theta, simpler = (_fit(XX, Xy, used) for used in (varied, sure))
    # Numbers are taken for codes only where that foretells more than its terms cost, by Schwarz's criterion.
    noise = ((linear * within).sum() + y @ (y / k) - theta @ Xy) / k.sum()
    if (theta - simpler) @ Xy <= (varied & ~sure).sum() * math.log(k.sum()) * noise:
        theta = simpler
    change = np.eye(total.shape[1])
    change[0] -= theta @ inner
    moments.total[at, 0] -= k * (theta @ X)
    moments.products[at] = change @ products @ change.T
    return True


def _terms(k: Floats, total: Floats, sums: pl.DataFrame, covariates: list[Covariate]) -> list[_Term]:
    """Numbers come first, for when room is short. Being missing is one more term, so no unit is left out."""
    lines, marks, column = [], [], 1
    for covariate in covariates:
        name, column = covariate.name, column + covariate.numeric
        missing = (
            np.isnan(total[:, column]) if covariate.numeric else sums[covariate.level].is_null().to_numpy()
        )
        if missing.all():
            continue
        if covariate.numeric:
            centre = total[~missing, column].sum() / k[~missing].sum()
            lines.append(_Term(name, np.where(missing, centre, total[:, column] / k), column))
        if covariate.coded:
            level = sums[covariate.level].rank("dense").fill_null(0).to_numpy() * ~missing
            units = np.bincount(level, k * ~missing)
            common = np.argsort(-units, kind="stable")[: min(_LEVELS, np.count_nonzero(units) - 1)]
            marks += [
                _Term(name, 1.0 * (level == i), tentative=covariate.numeric) for i in common if units[i] > 1
            ]
        marks += [_Term(name, 1.0 * missing)] * bool(missing.any())
    return lines + sorted(marks, key=lambda term: term.tentative)


def _fit(XX: Floats, Xy: Floats, used: Bools) -> Floats:
    """Least squares on the `used` terms, as correlations so that no term's units matter."""
    scale = np.where(used, np.sqrt(XX.diagonal().clip(0)), np.inf)
    return np.linalg.pinv(XX / np.outer(scale, scale), _COLLINEAR, hermitian=True) @ (Xy / scale) / scale


def _check_balance(name: str, drawn: Any, variance: Any, largest: float, tests: int) -> None:
    """By Bernstein's bound on the chance that the treatment has `drawn` so much of a centred covariate.

    Unlike a t-test, it is not misled by one huge value or a rare level.
    """
    if drawn**2 > (_IMBALANCE + math.log(tests)) * 2 * (variance + abs(drawn) * largest / 3):
        remedy = "Check both tables' times," if name.endswith(BEFORE) else "Leave it out of --covariate,"
        raise DataError(
            f"{quoted(name)} differs between the arms far beyond chance, so it was not known before the "
            f"test, or the arms were not drawn at random. {remedy} or check how they were assigned."
        )
