"""The automatic model, with each series' forecasts moved toward the pool's as far as that has paid.

    forecast = own + trust * (pool's - own) + loading * level * shared season

Trust and loading are a running regression of the series' own errors on those two terms. Trust is withdrawn
while the series' rows keep siding with its own forecast.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bide._checks import Floats, Ints
from bide._fields import Fields, fields_of, fill
from bide._jit import Record, inlined, record
from bide.filtering.auto.learner import Auto
from bide.filtering.learner import Belief, Context, Known, Memory, Row, Steps, Stretch, Wrapper
from bide.filtering.pool.evidence import (
    FAR,
    GAINS,
    GROWN,
    SMOOTHERS,
    YOUNG,
    PooledForecast,
    forecast_by,
    is_new,
    kind_of,
    period_of,
    place_of,
    same_length,
    smooth,
)
from bide.filtering.series import Series

_own_learn, _own_forecast, _own_context, _own_note_hold = Auto.steps

_MEMORY = 0.98  # a reading
_PRIOR = 8.0  # the first guesses of trust and loading count as so many terms of one error SD
_TRUST = 0.45  # the first guess for a series with no zeros
_ZEROS_TRUST = 4.0  # more for each share of zeros, since a zero says little of a series' own model
_SUREST = 0.95  # so that even a series of nearly all zeros can change its mind
_SLIGHT = 0.25  # less trust than this is mostly chance, and would cost unrelated series something
_TAILS = 4.0  # degrees of freedom of a series' errors
_ERRORS_GAIN = 0.03
_OUTLIER = 25.0  # in variances
_APART = 4.0  # in variances: forecasts so far apart have met an outlier or a shift, which the pool cannot see
_UPSETS = 0.1  # a pool that is wrong about a series is nearer to its rows this much as often as a sound one
_REFUTED = 7.0  # log odds against the pool, about 1,000 to 1, at which half the trust is gone
_CYCLES_TO_LEARN = 2  # a series cannot know its own season until it has seen it twice
_MISTIMED = 0.5  # of its square: a peak may come late, so one miss must not end a young series' belief
_LOWEST = -0.9  # a season's share, so that a closed period leaves a base to divide by
_MARKED = 0.2  # of the level: a season this large matters more than which smoother is under it
# How far the forecast at each step has gone from the near reach's to the far one's. It settles soon after.
_FADE = (1 - 0.85 ** np.arange(4 * FAR)) / (1 - 0.85 ** (FAR - 1))

# Sums of products of the two terms, a and b, and the own error e; and that error's variance.
# "against" is the log odds that the pool is wrong about this series just now.
_REGRESSION = record("aa", "ab", "bb", "ae", "be", "variance", "count", "against")
# The last forecast of the next reading: the series' own, the two terms, and a borrowed season's variance.
_PENDING = record("made", "own", "a", "b", "doubt")
# "offset" is the share by which the base stands above where it would if the series had always run.
_LEARNT = record("read_at", "offset", smoothers=SMOOTHERS, regression=_REGRESSION, pending=_PENDING)
# This follows from the rest, and is not saved.
_OUTLOOK = record(
    *("origin", "step", "period", "place", "advised", "trust", "loading", "ahead", "ready", "young"),
    *("base", "marked"),
    value=2,
    response=2,
)


class _PoolConstants(NamedTuple):
    own: Any
    advice: PooledForecast


@inlined
def _learn(known: Known, row: Row) -> Belief:
    pool, outlook, advice = known.state["pool"], known.state["outlook"], known.constants.advice
    s = pool["smoothers"]
    before = s["readings"]
    if row.value == row.value and s["readings"] <= GROWN:
        if pool["pending"]["made"]:
            _regress(pool["regression"], pool["pending"], row.value)
            _test(pool, row.value)
        if s["readings"] == 0 or row.time > pool["read_at"]:
            smooth(s, row.value)
        pool["read_at"] = row.time
    pool["pending"]["made"] = outlook["advised"] = 0.0
    kind = kind_of(s)
    in_step = same_length(outlook["step"], advice.length) or s["readings"] == 1  # one reading shows no step
    if kind >= 0 and s["readings"] <= GROWN and in_step:
        outlook["period"] = period_of(outlook["origin"] + row.time * outlook["step"], advice.length)
        outlook["place"] = place_of(advice.periods, outlook["period"], int(outlook["place"]))
        learnt = advice.table[int(outlook["place"])]
        if s["readings"] > before:
            _follow_base(pool, _share_at(learnt, outlook["period"]))
        outlook["ready"], outlook["young"] = learnt["ready"][kind], _borrows(s, learnt["cycle"])
        outlook["advised"] = max(outlook["ready"], outlook["young"])
        for reach in range(2):
            outlook["value"][reach], outlook["response"][reach] = forecast_by(s, kind, learnt, reach)
    return _own_learn(Known(known.state["inner"], known.table, known.constants.own), row)


@inlined
def _share_at(learnt: Record, period: float) -> float:
    return learnt["season"][int(period) % int(learnt["cycle"])]


@inlined
def _follow_base(pool: Record, share: float) -> None:
    """A series launched just after a peak lacks the raised base that the season was measured against."""
    gain, share = max(GAINS[0], 1 / pool["smoothers"]["readings"]), max(share, _LOWEST)
    pool["offset"] = (1 + pool["offset"] + gain * (share - pool["offset"])) / (1 + GAINS[0] * share) - 1


@inlined
def _borrows(s: Record, cycle: float) -> bool:
    """Whether a series has a settled base to put the shared season on, but no season of its own yet."""
    return YOUNG < s["readings"] < _CYCLES_TO_LEARN * cycle and s["joined"] == 0 and s["level"][0] > 0


@inlined
def _regress(r: Record, pending: Record, value: float) -> None:
    a, b, e = pending["a"], pending["b"], value - pending["own"]
    r["count"] += 1
    square = min(e**2, _OUTLIER * r["variance"]) if r["variance"] > 0 else e**2
    r["variance"] += max(_ERRORS_GAIN, 1 / r["count"]) * (square - r["variance"])
    if r["variance"] > 0:
        weight = 1 / (r["variance"] + pending["doubt"] + e**2 / _TAILS)
        r["aa"] = _MEMORY * r["aa"] + weight * a * a
        r["ab"] = _MEMORY * r["ab"] + weight * a * b
        r["bb"] = _MEMORY * r["bb"] + weight * b * b
        r["ae"] = _MEMORY * r["ae"] + weight * a * e
        r["be"] = _MEMORY * r["be"] + weight * b * e


@inlined
def _test(pool: Record, value: float) -> None:
    """A running sign test of which forecast was nearer. It needs no error variance, which a shift inflates.

    Even a sound pool is further off half the time, and at every zero if its forecast is the higher.
    """
    r, a, e = pool["regression"], pool["pending"]["a"], value - pool["pending"]["own"]
    chance = max(pool["smoothers"]["zeros"], 0.5) if a > 0 else 0.5
    odds = (1 - _UPSETS * (1 - chance)) / chance if abs(e) < abs(e - a) else _UPSETS
    r["against"] = min(max(r["against"] + math.log(odds), 0.0), 3 * _REFUTED)


@inlined
def _weigh(pool: Record, outlook: Record, apart: float) -> None:
    """Solve the regression, about first guesses that lean on the pool where a series says little itself."""
    r, s = pool["regression"], pool["smoothers"]
    guess = 1.0 if is_new(s) else min(_TRUST + _ZEROS_TRUST * s["zeros"], 1.0)
    # The season is already shrunk by how well it has foretold the older series.
    loading = 1.0 if outlook["young"] else guess
    sparse = 1 / (1 - _SUREST * s["zeros"]) ** 2
    sure = _PRIOR * sparse
    aa, ae, bb, be = r["aa"] + sure, r["ae"] + sure * guess, r["bb"] + _PRIOR, r["be"] + _PRIOR * loading
    fitted = (ae * bb - be * r["ab"]) / (aa * bb - r["ab"] ** 2)
    trust = min(max((fitted - _SLIGHT) / (1 - _SLIGHT), 0.0), 1.0)
    trust /= 1 + math.exp(r["against"] - _REFUTED)
    outlook["loading"] = min(max((be - r["ab"] * trust) / bb, 0.0), 2.0)
    usual = _APART * sparse * (pool["pending"]["own"] ** 2 if is_new(s) else r["variance"])
    outlook["trust"] = outlook["ready"] * trust / (1 + (apart**2 / usual) ** 2) if usual > 0 else 0.0


@inlined
def _borrowed_season(outlook: Record, learnt: Record, level: float, steps: float, mean: float) -> float:
    """What the shared season adds to the `mean` of the next stretch, for a series with no season of its own.

    The season was measured against the base smoother, which a peak drags along. The series' own model
    may have taken that peak for a shift or a glitch, so a marked season is put on the base instead.
    """
    count, added = int(min(steps, learnt["cycle"])), 0.0
    for k in range(count):
        share = _share_at(learnt, outlook["period"] + outlook["ahead"] - steps + 1 + k)
        rise = outlook["base"] * (1 + share) / level - 1
        outlook["marked"] = max(outlook["marked"], rise**4 / (rise**4 + _MARKED**4))
        plain, whole = max(mean, 0.0) * rise, level * (1 + rise) - mean
        added += plain + outlook["marked"] * (whole - plain)
        outlook["base"] *= 1 + GAINS[0] * share
    return added / count


@inlined
def _forecast(known: Known, belief: Belief, covered: float) -> Stretch:
    own = _own_forecast(Known(known.state["inner"], known.table, known.constants.own), belief, covered)
    pool, outlook = known.state["pool"], known.state["outlook"]
    pending = pool["pending"]
    if own.steps == 0:
        return own
    if covered == 0:
        pending["made"], pending["own"] = 1.0, own.mean
        pending["a"] = pending["b"] = pending["doubt"] = outlook["ahead"] = 0.0
    if not outlook["advised"]:
        return own
    outlook["ahead"] += own.closed + own.steps
    fade = _FADE[min(int(covered + own.steps / 2), len(_FADE) - 1)]
    value, response = outlook["value"], outlook["response"]
    apart = outlook["ready"] * (max(value[0] + fade * (value[1] - value[0]), belief.floor) - own.mean)
    s, learnt = pool["smoothers"], known.constants.advice.table[int(outlook["place"])]
    young = outlook["young"] > 0
    if covered == 0:
        _weigh(pool, outlook, apart)
        outlook["base"], outlook["marked"] = s["level"][0] / (1 + pool["offset"]), 0.0
    trust, season = outlook["trust"], 0.0
    mean = own.mean + trust * apart
    if young and covered < learnt["cycle"]:
        season = _borrowed_season(outlook, learnt, s["level"][0], own.steps, mean)
    elif own.steps == 1 and learnt["cycle"] > 1:  # over a longer stretch it averages out
        season = max(mean, 0.0) * _share_at(learnt, outlook["period"] + outlook["ahead"])
    if covered == 0:
        pending["a"], pending["b"] = apart, season
        pending["doubt"] = _MISTIMED * season**2 if young else 0.0
    move = pool["regression"]["variance"] * (response[0] + fade * (response[1] - response[0])) ** 2
    mean, kept = max(mean + outlook["loading"] * season, belief.floor), (1 - trust) ** 2
    move = own.move + trust * (move - own.move)
    return Stretch(own.steps, mean, own.scatter * kept, move, own.jumps * kept, own.jump_rate, own.closed)


@inlined
def _context(known: Known, row: Row) -> Context:
    """What the series' own model takes for a jump may be a borrowed peak, which is forecast already."""
    own = _own_context(Known(known.state["inner"], known.table, known.constants.own), row)
    chance = own.chance * (1 - known.state["outlook"]["marked"] * known.state["outlook"]["young"])
    return Context(own.outcome, own.foretold, own.overlap, own.jump, chance, own.pause)


@inlined
def _note_hold(known: Known, steps: float) -> None:
    _own_note_hold(Known(known.state["inner"], known.table, known.constants.own), steps)


@dataclass(frozen=True, eq=False)
class Pooled(Wrapper):
    """Until the pool has advice for a series, its forecasts are exactly those of `inner`."""

    inner: Auto
    advice: PooledForecast

    parts: ClassVar = {"pool": _LEARNT, "outlook": _OUTLOOK}
    steps = Steps(_learn, _forecast, _context, _note_hold)

    @property
    def constants(self) -> _PoolConstants:
        return _PoolConstants(self.inner.constants, self.advice)

    def start(self, series: Series, train: Ints) -> Memory:
        return self.around(self.inner.start(series, train))

    def set_clock(self, memory: Memory, origin: Floats, step: Floats) -> None:
        memory.states["outlook"]["origin"], memory.states["outlook"]["step"] = origin, step
        super().set_clock(memory, origin, step)

    def save(self, memory: Memory) -> Fields:
        return self.inner.save(self.within(memory)) | fields_of(memory.states["pool"], "learner.pool")

    def restore(self, fields: Fields, count: int) -> Memory:
        """A series that was saved without a pool joins one from here on."""
        memory = self.around(self.inner.restore(fields, count))
        pool = memory.states["pool"]
        pool["read_at"] = np.nan
        fill(pool, "learner.pool", slice(None), fields)
        joins = np.isnan(pool["read_at"])
        pool[joins] = 0
        pool["smoothers"]["joined"][joins] = 1
        self.set_clock(memory, fields["clock.origin"], fields["clock.step"])
        return memory
