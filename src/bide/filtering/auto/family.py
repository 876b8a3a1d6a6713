"""The members of the automatic model, and its fitted constants.

A member is a level m with a drift b, plus a passing part c that dies away or swings:

    y = m + c + e;        m += b,  (c, d) = (a1 c + d, a2 c);        then each takes its share of e.

The local level has neither b nor c. Mean reversion puts most of an error into c, and a damped trend takes
some out of c, which then returns. No member's gains are fitted to a series: the weights move between the
members instead, which adapts the gain online and cannot collapse to a variance of zero.

The log scale is continued below a floor by its tangent, so that it can take a zero or a loss. A floor of NaN
means the plain scale. Either way the origin maps to 0, which keeps the digits of a series far from zero.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from bide._jit import Record, record, step


class Fitted(NamedTuple):
    """One setting serves every series. `python -m benchmarks.constants` fits it."""

    tail: float = 4.5  # standard deviations, beyond which the likelihood is flat
    outlier_doubt: float = 0.41  # imagined outliers that did not last
    fast: float = 0.45  # the gain of the variance in a calm or busy spell
    slow: float = 0.036  # the gain of the usual variance
    fast_share: float = 0.4  # their mix
    forget: float = 0.005  # of a member's score, each reading
    sharpness: float = 0.2  # a likelihood would have 0.5, which trusts the leader too much
    hold_share: float = 0.6  # a band revises sooner than the plan that it started from
    drift_doubt: float = 14.0  # imagined readings with no drift
    slack: float = 0.8  # the CUSUM's allowance and threshold, in standard deviations
    shift: float = 2.5
    restart_prior: float = 6.0  # prior weights, where a local level has 1
    mean_prior: float = 3.5
    trend_prior: float = 0.5
    reversion_prior: float = 0.4
    gain_doubt: float = 0.7  # what the logarithm of a prior weight loses for each unit of gain
    skew_doubt: float = 25.0  # imagined readings with no skew
    sale_gain: float = 0.54  # the gain, a sale and not a row, that sparse demand leans toward
    sparse_lean: float = 43.0  # the score that this adds for each unit by which a member differs


FITTED = Fitted()

# (a1, a2) of each passing part: three rates of decay, then swings of 10 and 28 steps.
_PASSING = ((0.5, 0.0), (0.8, 0.0), (0.95, 0.0), (1.38, -0.72), (1.75, -0.81))
KINDS = len(_PASSING)
REACH = 256  # steps after which every passing part is gone


class _Member(NamedTuple):
    name: str
    gain: float  # the share of an error that m and c take together
    lasting: float  # the share that m takes
    kind: int = 0
    drift: float = -1.0  # the least share that b takes, over m's; negative for no drift


_MEMBERS = (
    *(_Member("level", a, a) for a in (0.0, 0.0, 0.03, 0.08, 0.16, 0.3, 0.5, 0.75, 1.0)),
    *(_Member("trend", a, a, drift=0.01) for a in (0.05, 0.2, 0.75, 1.0)),
    _Member("trend", 0.3, 0.3, drift=0.08),
    _Member("trend", 1.0, 1.6, 0),
    _Member("trend", 1.0, 3.0, 1),
    _Member("trend", 0.8, 4.0, 2, 0.01),
    _Member("reversion", 0.5, 0.02, 0),
    _Member("reversion", 0.7, 0.2, 0),
    _Member("reversion", 0.35, 0.02, 1),
    _Member("reversion", 1.0, 0.02, 1),
    _Member("reversion", 1.0, 0.0, 2),
    _Member("reversion", 1.0, 0.02, 3),
    _Member("reversion", 1.0, 0.02, 4),
)
MEMBERS = len(_MEMBERS)
KIND = np.array([member.kind for member in _MEMBERS], np.uint8)  # a constant, so it is compiled in
# Saved state knows a member by what it does, so that the family can change.
NAMES = (
    "restarting_mean",
    *(
        "_".join([m.name, *(f"{x:g}" for x in (m.gain, m.lasting, *_PASSING[m.kind], m.drift))])
        for m in _MEMBERS[1:]
    ),
)
_TITLES = {"level": "local level", "trend": "damped trend", "reversion": "mean reversion"}


FAMILY = record(
    **dict.fromkeys(("prior", "gain", "lasting", "drifts", "drift", "a1", "a2"), MEMBERS),
    response=(REACH + 1, KINDS),
    own_response=(REACH + 1, MEMBERS),  # the same by member, which vector lanes read in one piece
    **dict.fromkeys(Fitted._fields, ()),
)


@cache
def family(trend: bool | None, reversion: bool | None, fitted: Fitted = FITTED) -> Record:
    """The members, with no prior weight on those that the switches rule out."""
    wanted = {"trend": trend, "reversion": reversion}
    allowed = [name for name, on in wanted.items() if on] or [
        name for name in _TITLES if wanted.get(name) is None
    ]
    names, gain, lasting, kind, drift = map(np.array, zip(*_MEMBERS, strict=True))
    a1, a2 = np.transpose(_PASSING)
    members = np.zeros(1, FAMILY)
    prior = np.select(
        [np.arange(MEMBERS) == 0, gain == 0, names == "level", names == "trend"],
        [fitted.restart_prior, fitted.mean_prior, 1, fitted.trend_prior],
        fitted.reversion_prior,
    )
    for name, value in fitted._asdict().items():
        members[name] = value
    members["prior"] = np.exp(-fitted.gain_doubt * gain) * prior * np.isin(names, allowed)
    members["gain"], members["lasting"] = gain, lasting
    members["drifts"], members["drift"] = drift >= 0, drift
    members["a1"], members["a2"] = a1[kind], a2[kind]
    c, d = np.ones(KINDS), np.zeros(KINDS)
    for k in range(REACH):
        members["response"][0, k] = c
        c, d = a1 * c + d, a2 * c
    members["own_response"] = members["response"][..., KIND]
    return members


_KIND_OF = np.array([[member.name == name for name in _TITLES] for member in _MEMBERS], float)


def leading(weight: np.ndarray) -> list[str]:
    """For each series, the name of the kind of member that holds most of the weight."""
    titles = list(_TITLES.values())
    return [titles[kind] for kind in np.einsum("sm,mk->sk", weight, _KIND_OF).argmax(axis=1).tolist()]


@step
def to_scale(y: float, origin: float, floor: float) -> float:
    if floor != floor:
        return y - origin
    return math.log(max(y, floor) / origin) + min(y / floor - 1, 0.0)


@step
def from_scale(z: float, origin: float, floor: float) -> tuple[float, float]:
    """The value, and its slope in z."""
    if floor != floor:
        return z + origin, 1.0
    y = origin * math.exp(min(z, 100.0))
    return (y, y) if y >= floor else (floor * (1 + z - math.log(floor / origin)), floor)
