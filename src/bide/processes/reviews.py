"""The `Evidence` that reaches someone who looks only once a period."""

import math
from dataclasses import replace

import numpy as np

from bide._checks import Floats
from bide._errors import ModelError
from bide.processes.jumps import Spread, Tempered, gauss_nodes
from bide.processes.laws import Process
from bide.processes.pair import Evidence, Period, atoms, densities, evidence_of, shows_at_once, with_kinds
from bide.processes.totals import Total

SEES = ("jumps", "totals", "path")

_MOST_OUTCOMES = 4000
_MOST_CELLS = 40_000
_LOST = 2e-5  # the chance that a quadrature may miss


def evidence_at_reviews(good: Process, bad: Process, review: float, sees: str) -> Evidence:
    if not review or sees == "path" or (sees == "totals" and _totals_suffice(good, bad)):
        return evidence_of(good, bad)
    if sees == "totals":
        return _with_totals(Evidence(), good, bad, review)
    if not (good.sigma and bad.sigma) or math.isclose(good.sigma, bad.sigma, rel_tol=1e-12):
        return evidence_of(good, bad)
    # The total less the jumps is one normal reading, independent of them.
    jumps = evidence_of(*(Process(jumps=x.jumps, trials=x.trials) for x in (good, bad)))
    if jumps.instant:
        return jumps
    return _with_totals(jumps, Process(good.drift, good.sigma), Process(bad.drift, bad.sigma), review)


def _totals_suffice(good: Process, bad: Process) -> bool:
    """Whether the whole path's likelihood ratio depends on the total alone."""
    if shows_at_once(good, bad) or len(good.trials) != len(bad.trials):
        return False
    kinds = len(atoms(good) | atoms(bad)) + len(good.trials) + bool(good.sigma)
    ours, theirs = densities(good), densities(bad)
    if not ours and not theirs:
        return kinds <= 1
    return not kinds and len(ours) == len(theirs) == 1 and all(isinstance(x, Tempered) for x in ours + theirs)


def _with_totals(evidence: Evidence, good: Process, bad: Process, review: float) -> Evidence:
    laws = [Total(good, review), Total(bad, review)]
    chances = np.concatenate([_at_atoms(laws), _between_atoms(laws)], axis=1)
    if not (np.abs(chances.sum(axis=1) - 1) < _LOST).all():
        raise ModelError(
            f"The law of a total over review={review:g} is too sharp or long-tailed to integrate for these "
            'types. Use sees="jumps" if each jump is seen, or a longer review.'
        )
    if np.minimum(*chances).sum() < 1e-13:
        return Evidence(instant="the types' totals have no value in common")
    p1, p0 = _pooled(chances[:, chances.sum(axis=0) > 1e-18] / chances.sum(axis=1, keepdims=True))
    with np.errstate(divide="ignore", over="ignore"):
        outcomes = with_kinds(Evidence(), np.log(p1 / p0), p1, p0)
    return evidence if outcomes.silent else replace(evidence, period=Period(review, outcomes))


def _at_atoms(laws: list[Total]) -> Floats:
    """Each type's chance of each total that either makes with a chance above 0."""
    good, bad = laws
    x = np.r_[good.points, bad.points[np.isneginf(good.log_chance(bad.points))]]
    x = x[len(good.points) :] if good.log_still == -math.inf else x
    return np.exp([law.log_chance(x) for law in laws])


def _between_atoms(laws: list[Total]) -> Floats:
    """The same for the points of a quadrature of the densities."""
    cuts = [_edges(law) for law in laws if law.process.sigma or law.parts]
    if not cuts:
        return np.empty((2, 0))
    edges, found = np.unique(np.concatenate(cuts)), []
    if len(edges) > _MOST_CELLS:
        raise ModelError('A total of these types has too many separate peaks to integrate. Use sees="jumps".')
    low, width = edges[:-1], np.diff(edges)
    nodes, weights = gauss_nodes(np.array([0.0, 1.0]))
    # The highest Legendre coefficients are large only in a cell that has a corner or a step.
    highest = np.polynomial.legendre.legvander(2 * nodes - 1, 7)[:, 6:]
    for halvings in range(4):
        x, weight = (low[:, None] + width[:, None] * nodes).ravel(), np.outer(width, weights).ravel()
        chances = np.exp([law.log_density(x, np.log(1e-9 / weight)) for law in laws]) * weight
        cells = np.nan_to_num(chances, posinf=0).reshape(2, -1, len(nodes))
        rough = (np.abs(cells @ highest).max(axis=(0, 2)) > 1e-7) & (halvings < 3)
        found.append(cells[:, ~rough].reshape(2, -1))
        low = (low[rough, None] + width[rough, None] * np.arange(8) / 8).ravel()
        width = np.repeat(width[rough] / 8, 8)
    return np.concatenate(found, axis=1)


def _edges(law: Total) -> Floats:
    """Cuts that are close in the bulk of the law, and closer wherever its density may be sharp."""
    process, t, points = law.process, law.t, law.points[law.log_chances > -25]
    noise, centre = process.sigma * math.sqrt(t), process.mean * t
    sizes = [part.law.ppf([1e-10, 1 - 1e-10]) for part in law.parts if isinstance(part, Spread)]
    sizes += [[25 / part.decay] for part in law.parts if isinstance(part, Tempered)]
    largest = max((float(np.abs(size).max()) for size in sizes), default=0.0)
    sd = math.sqrt(process.variance * t) if math.isfinite(process.variance) else abs(centre) + largest / 1e4
    reach = 9 * sd + 2 * largest + np.ptp(points)
    tails = np.geomspace(6 * sd, reach, 60)
    cuts = [centre + sd * np.linspace(-6, 6, 241), centre + tails, centre - tails]
    if noise and noise < sd / 10:
        cuts.append(noise * np.unique(np.rint(points / noise)[:, None] + np.arange(-8, 9)))
    if law.parts:
        # A gamma law of small shape has much of its chance very close to zero.
        least = 1e-200 if any(isinstance(part, Tempered) for part in law.parts) else 1e-60
        nearest = noise or 1e-13 * np.abs(points).max() or least * sd
        steps = np.geomspace(nearest, max(sd, nearest), 2 + int(max(math.log(sd / nearest), 0)))
        cuts.append(np.add.outer(points, np.r_[-steps, 0, steps]).ravel())
        likeliest = law.points[law.log_chances.argmax()]
        cuts += [part.edges()[::4] + likeliest for part in law.parts if isinstance(part, Spread)]
    return np.concatenate(cuts)


def _pooled(chances: Floats) -> Floats:
    """Join outcomes that teach nearly the same. What that loses is of the order of their gap squared."""
    if chances.shape[1] <= _MOST_OUTCOMES:
        return chances
    with np.errstate(divide="ignore", over="ignore"):
        j = np.clip(np.log(chances[0] / chances[1]), -70, 70)
    j, chances = j[order := np.argsort(j)], chances[:, order]
    mass = chances.mean(axis=0)
    scale = math.sqrt(mass @ np.minimum(j * j, 1)) or 1.0
    # A pool is narrow both in chance and in what it teaches.
    keys = np.floor([np.cumsum(mass) * _MOST_OUTCOMES / 2, np.arcsinh(j / scale) * 150])
    return np.add.reduceat(chances, np.flatnonzero(np.r_[True, np.diff(keys).any(axis=0)]), axis=1)
