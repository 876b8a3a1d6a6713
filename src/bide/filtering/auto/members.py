"""One small family of models, all filtered side by side and weighted by their recent errors.

A member is a level m with a drift b, plus a passing part c that dies away or swings:

    y = m + c + e;        m += b,  (c, d) = (a1 c + d, a2 c);        then each takes its share of e.

The local level has neither b nor c. Mean reversion puts most of an error into c, and a damped trend takes
some out of c, which then returns. No member's gains are fitted: the weights move between the members
instead, which adapts the gain online and cannot collapse to a variance of zero.

A member is scored on its next forecast, and on the value that it would have held over the usual time
between revisions. One member is a plain mean that starts afresh when a CUSUM test finds a shift.

A filter is one record of `FILTER`, and the family one of `FAMILY`. Fixed offsets within a record show the
compiler that the members are independent, so it runs them in vector lanes.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from bide._jit import Record, record, step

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
    *(_Member("trend", a, a, drift=0.01) for a in (0.05, 0.2, 0.45, 0.75, 1.0)),
    _Member("trend", 0.3, 0.3, drift=0.08),
    _Member("trend", 1.0, 1.6, 0, 0.01),
    _Member("trend", 1.0, 1.6, 0),
    _Member("trend", 0.7, 1.5, 1),
    _Member("trend", 1.0, 3.0, 1),
    _Member("trend", 0.8, 4.0, 2, 0.01),
    _Member("trend", 1.0, 10.0, 2, 0.01),
    _Member("reversion", 0.5, 0.02, 0),
    _Member("reversion", 1.0, 0.02, 0),
    _Member("reversion", 0.7, 0.2, 0),
    _Member("reversion", 0.35, 0.02, 1),
    _Member("reversion", 0.7, 0.02, 1),
    _Member("reversion", 1.0, 0.02, 1),
    _Member("reversion", 1.0, 0.3, 1),
    _Member("reversion", 0.5, 0.0, 2),
    _Member("reversion", 1.0, 0.0, 2),
    _Member("reversion", 1.0, 0.02, 3),
    _Member("reversion", 1.0, 0.02, 4),
)
MEMBERS = len(_MEMBERS)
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
    **dict.fromkeys(("prior", "gain", "lasting", "drifts", "drift", "kind", "a1", "a2"), MEMBERS),
    response=(REACH + 1, KINDS),
)
FILTER = record(
    # `seen` counts the readings since a member started. `aim` and `scatter` are the running mean and
    # variance of what it would have published.
    **dict.fromkeys(("m", "b", "c", "d", "seen", "score", "weight", "aim", "scatter"), MEMBERS),
    hold=(),  # the usual number of steps between revisions
    held_error=(),  # the weighted mean squared error of the aims
    readings=(),
    unseen=(),  # steps since the last reading
    last_level=(),  # the estimate just after that reading
    fast=(),  # two averages of the squared error
    slow=(),
    outlier=(),  # the square of the last outlier, fading
    pending=(),  # what is unexplained of the last reading, if it was an outlier
    outliers=(),  # how many there were lately, and how many of them lasted
    lasted=(),
    shifts=(),  # the mean square, a reading, of the shifts that outliers proved to be
    shift_rate=(),  # how many there are, a reading
    cusum=2,  # down and up, with the number and the sum of the readings in each
    run=2,
    run_total=2,
)

# One setting serves every series. docs/decisions.md says how these were chosen.
_OUTLIER = 4.5  # standard deviations
FIRST_READINGS = 8  # until it has more, the filter calls nothing an outlier
_FADE = 0.9  # of the last outlier, each reading
_FAST, _SLOW, _FAST_SHARE = 0.45, 0.024, 0.4  # the gains of the two variances, and their mix
_MEMORY = 0.995  # of a member's score
_SHARPNESS = 0.24  # a likelihood would have 0.5, which trusts the leader too much
_WORST_MISS = 20.0  # the most that one reading adds to a score
_DRIFT_DOUBT = 7.0  # imagined readings with no drift
_SLACK, _SHIFT = 0.8, 2.5  # the CUSUM's allowance and threshold, in standard deviations


@cache
def family(trend: bool | None, reversion: bool | None) -> Record:
    """The members, with no prior weight on those that the switches rule out."""
    wanted = {"trend": trend, "reversion": reversion}
    allowed = [name for name, on in wanted.items() if on] or [
        name for name in _TITLES if wanted.get(name) is None
    ]
    names, gain, lasting, kind, drift = map(np.array, zip(*_MEMBERS, strict=True))
    a1, a2 = np.transpose(_PASSING)
    members = np.zeros(1, FAMILY)
    prior = np.select(
        [np.arange(MEMBERS) == 0, gain == 0, names == "level", names == "trend"], [6, 1.5, 1, 0.5], 0.4
    )
    members["prior"] = prior * np.isin(names, allowed)
    members["gain"], members["lasting"], members["kind"] = gain, lasting, kind
    members["drifts"], members["drift"] = drift >= 0, drift
    members["a1"], members["a2"] = a1[kind], a2[kind]
    c, d = np.ones(KINDS), np.zeros(KINDS)
    for k in range(REACH):
        members["response"][0, k] = c
        c, d = a1 * c + d, a2 * c
    return members


_KIND_OF = np.array([[member.name == name for name in _TITLES] for member in _MEMBERS], float)


def leading(weight: np.ndarray) -> str:
    """The name of the kind of member that holds most of the weight."""
    return list(_TITLES.values())[(weight @ _KIND_OF).argmax()]


@step
def variance(f: Record) -> float:
    """Of the next one-step error. The floor keeps rounding error from counting as news."""
    return _FAST_SHARE * f["fast"] + (1 - _FAST_SHARE) * f["slow"] + 1e-6 * f["outlier"]


@step
def level(f: Record) -> float:
    """The members' weighted estimate of the present value."""
    total = 0.0
    for j in range(MEMBERS):
        total += f["weight"][j] * (f["m"][j] + f["c"][j])
    return total


@step
def lasting_share(f: Record) -> float:
    """How much of an outlier to believe at once: all if this series' earlier ones lasted, none if not."""
    return min(max(1.4 * (f["lasted"] + 0.14) / (f["outliers"] + 1) - 0.2, 0.0), 1.0)


@step
def pass_time(f: Record, members: Record, steps: float) -> None:
    """Move every member on by a whole number of steps."""
    f["unseen"] += steps
    # A drift is not carried further than it was watched for.
    carried = min(steps, max(f["readings"] - f["unseen"] + steps, 0.0))
    for j in range(MEMBERS):
        f["m"][j] += carried * f["b"][j]
    for _ in range(int(min(steps, REACH))):
        for j in range(MEMBERS):
            c = f["c"][j]
            f["c"][j], f["d"][j] = members["a1"][j] * c + f["d"][j], members["a2"][j] * c


@step
def learn(f: Record, members: Record, y: float) -> tuple[float, float]:
    """Take in a reading. An outlier counts as one standard deviation, until the next shows if it lasts.

    Returns the error that it learnt from, as if after one step, and the part of the last outlier that passed.
    """
    gap, n = max(f["unseen"], 1.0), f["readings"]
    if n == 0:
        for j in range(MEMBERS):
            f["m"][j] = y
    error = y - level(f) if n else 0.0
    guessed = _guessed(f, members, gap) if gap > 1 else 0.0
    pending = f["pending"]
    shift = _settle(f, members, error) if pending != 0 else 0.0
    error -= shift
    rate = max(0.01, 1 / (n + 1))
    f["shifts"] += rate * (shift * shift - f["shifts"])
    f["shift_rate"] += rate * ((shift != 0) - f["shift_rate"])
    # A trend may have stopped during a gap, so all that it added there is in doubt.
    expected = variance(f) * gap + guessed
    usual = variance(f) / expected if guessed > 0 else 1 / gap  # one step's share of that variance
    doubt = guessed / (guessed + variance(f)) if guessed > 0 else 0.0
    limit = _OUTLIER**2 * expected if n > FIRST_READINGS else math.inf
    square = error * error
    if n > 0:
        # One outlier says little about the variance, but a second of its size does, unless they are shifts.
        counted = min(square, max(limit, f["outlier"] * (1 - lasting_share(f)) ** 2)) * usual
        f["fast"] += max(_FAST, 1 / n) * (counted - f["fast"])
        f["slow"] += max(_SLOW, 1 / n) * (counted - f["slow"])
    f["outlier"] *= _FADE
    clipped = y - error + math.copysign(math.sqrt(limit) / _OUTLIER, error) if square > limit else y
    _weigh(f, members, clipped, usual / variance(f) if variance(f) > 0 else 0.0)
    if doubt > 0:
        _rejoin(f, clipped, doubt, min(gap, n))
    _watch_mean(f, clipped)
    for j in range(MEMBERS):
        f["seen"][j] += 1
        e = clipped - f["m"][j] - f["c"][j]
        # Until a member has seen enough, it is a plain mean or a straight line.
        least = min((1 + 2 * members["drifts"][j]) / f["seen"][j], 1.0)
        gain, lasting = max(members["gain"][j], least), max(members["lasting"][j], least)
        # A gap lets the level wander, so the reading after it counts for more.
        wander = 1 + (gap - 1) * gain
        e *= wander / (1 - gain + gain * wander)
        drift = members["drifts"][j] * max(members["drift"][j], 1 / (n + _DRIFT_DOUBT))
        lasting = min(lasting, gain + (lasting - gain) / gap)
        f["m"][j] += lasting * e
        f["c"][j] += (gain - lasting) * e
        f["b"][j] += drift * lasting * e / gap
    _aim(f, members)
    f["last_level"] = level(f)
    if square > limit:
        f["pending"], f["outlier"] = y - f["last_level"], square
    f["readings"], f["unseen"] = n + 1, 0.0
    return (error + (clipped - y)) * math.sqrt(usual), pending if shift == 0 else 0.0


@step
def _guessed(f: Record, members: Record, gap: float) -> float:
    """The square of how far trends have carried the level through the steps that had no reading."""
    trending = 0.0
    for j in range(MEMBERS):
        if members["drifts"][j] > 0 or members["lasting"][j] > members["gain"][j]:
            trending += f["weight"][j]
    carried = trending * (level(f) - f["last_level"]) * (gap - 1) / gap
    return carried * carried if carried == carried else 0.0  # older saved state has no last level


@step
def _rejoin(f: Record, y: float, share: float, steps: float) -> None:
    """Move a share of the way to the reading after a gap, and give up any drift that it did not bear out."""
    for j in range(MEMBERS):
        move, b = share * (y - f["m"][j] - f["c"][j]), f["b"][j]
        f["m"][j] += move
        f["b"][j] = min(max(b + move / steps, min(b, 0.0)), max(b, 0.0))


@step
def rebase(f: Record, by: float) -> None:
    """Move the zero of the scale that readings come on."""
    f["last_level"] -= by
    for j in range(MEMBERS):
        f["m"][j] -= by
        f["aim"][j] -= by
    for side in range(2):
        f["run_total"][side] -= by * f["run"][side]


@step
def _settle(f: Record, members: Record, error: float) -> float:
    """Judge the last outlier by the next error, and return the shift in level that it proves to be."""
    share = min(max(error / f["pending"], 0.0), 1.0)
    f["outliers"], f["lasted"] = 0.9 * f["outliers"] + 1, 0.9 * f["lasted"] + share
    shift = share * f["pending"] if share > 0.5 else 0.0
    f["pending"] = 0.0
    for j in range(MEMBERS):
        passing = max(1 - (members["lasting"][j] + 1e-9) / (members["gain"][j] + 1e-9), 0.0)
        f["m"][j] += (1 - passing) * shift
        f["c"][j] += passing * shift
    return shift


@step
def _watch_mean(f: Record, y: float) -> None:
    """Restart member 0, the plain mean, from the readings since a shift."""
    z = (y - f["m"][0]) / math.sqrt(f["slow"]) if f["slow"] > 0 else 0.0
    for side in range(2):
        evidence = (2 * side - 1) * z - _SLACK
        f["cusum"][side] = max(f["cusum"][side] + evidence, 0.0)
        # This reading must agree, or the mean would restart from a spike that has already passed.
        if f["cusum"][side] > _SHIFT and f["run"][side] > 0 and evidence > 0:
            f["m"][0], f["seen"][0], f["cusum"][side] = (
                f["run_total"][side] / f["run"][side],
                f["run"][side],
                0.0,
            )
        going = f["cusum"][side] > 0
        f["run"][side], f["run_total"][side] = (
            going * (f["run"][side] + 1),
            going * (f["run_total"][side] + y),
        )


@step
def _aim(f: Record, members: Record) -> None:
    """Average in each member's forecast for the middle of a usual hold."""
    middle = (max(f["hold"], 1.0) + 1) / 2
    at, rate = int(min(middle, REACH)), max(1 / middle, 1 / (f["readings"] + 1))
    for j in range(MEMBERS):
        kind = int(members["kind"][j])
        passing = f["c"][j] * members["response"][at, kind] + f["d"][j] * members["response"][at - 1, kind]
        move = f["m"][j] + f["b"][j] * middle + passing - f["aim"][j]
        f["aim"][j] += rate * move
        f["scatter"][j] = (1 - rate) * (f["scatter"][j] + rate * move * move)


@step
def _weigh(f: Record, members: Record, y: float, precision: float) -> None:
    total = 0.0
    for j in range(MEMBERS):
        total += f["weight"][j] * ((y - f["aim"][j]) ** 2 + f["scatter"][j])
    f["held_error"] += max(0.05, 1 / (f["readings"] + 1)) * (total - f["held_error"])
    held_precision = 1 / f["held_error"] if f["held_error"] > 0 else 0.0
    share = 1 / math.sqrt(max(f["hold"], 1.0))  # errors within one hold are much alike
    for j in range(MEMBERS):
        soon = (y - f["m"][j] - f["c"][j]) ** 2 * precision
        held = ((y - f["aim"][j]) ** 2 + f["scatter"][j]) * held_precision
        f["score"][j] = _MEMORY * f["score"][j] + min(soon, _WORST_MISS) + share * min(held, _WORST_MISS)
    best = math.inf
    for j in range(MEMBERS):
        best = min(best, f["score"][j] if members["prior"][j] > 0 else math.inf)
    for j in range(MEMBERS):
        # Near enough to exp(-x), and unlike it runs in vector lanes.
        root = 1 / (1 + max(f["score"][j] - best, 0.0) * (_SHARPNESS / 16))
        f["weight"][j] = members["prior"][j] * (((root * root) ** 2) ** 2) ** 2
    total = 0.0
    for j in range(MEMBERS):
        total += f["weight"][j]
    for j in range(MEMBERS):
        f["weight"][j] /= total
