"""What a test must pass before its verdict stands: a sound split, and more than its first period."""

import math
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Bools, Floats
from bide._jit import Record, kernel, record, step
from bide.stopping.experiment.rows import Rows

_COUNTS = record("control", "treatment")
# A stage is a run of periods with one split. `squares` sums each period's size times its share squared.
_STAGE = record("periods", "squares", "start", size=_COUNTS, rows=_COUNTS)
# `compared` counts the periods that had outcomes from both arms, and `unmatched` the outcomes since then.
TRAFFIC = record(
    *("period", "compared", "ramped"),
    "earlier",  # the share of the stage before this one
    size=_COUNTS,
    rows=_COUNTS,
    unmatched=_COUNTS,
    stage=_STAGE,
    late=_STAGE,  # the stage's last periods, from where its share seems to have moved
)
# `count` is the number of independent units that the `share` is worth; 0 if it cannot be checked.
_SHARE = record("share", "count")
# Where the share has moved within the stage, `before` and `after` have counts too.
_SEEN = record("compared", "share", "count", "ramped", "moved_at", before=_SHARE, after=_SHARE)

_CHANCE = 3.29  # standard errors: one sound test in 1,000 is further off
_MOVED = 4.5  # standard errors: more than that, since a move is looked for at every period
_CLOSE = 0.25  # in log-odds: as if an arm had lost up to a fifth of its units
_RAMP = 0.2  # in log-odds: a smaller step from one period to the next is not taken for a deliberate one
_SETTLED = 3  # periods at one split, after which a ramp is over
_CROWD = 40  # units of one arm, among which the other's absence means that it was not running
_MANY_ROWS = 20  # in a period: more than this, and each of a size below the next, are single users
_MOST_VIEWS = 200
# 1/9 is a variant's share beside its control in 80:10:10. Nothing just under a half may pass as round.
_SMALLER = [0.01, 0.02, 0.05, 0.1, 1 / 9, 0.15, 1 / 6, 0.2, 0.25, 0.3, 1 / 3, 0.4]
_ROUND = np.array([*_SMALLER, 0.5, *(1 - share for share in reversed(_SMALLER))])

_STEP = 0.05  # the shares of several arms are round if each is a multiple of this


class Checks(NamedTuple):
    """How to read a test's traffic. The arrays have an entry for each thing that is `seen`.

    Attributes:
        planned: The treatment's share beside its control; NaN where the rows do not show the real one.
        rivals: The other variants' traffic, over the control's.
        stated: Whether the user gave the plan, so that no other share will do, however round.
        dated: Whether periods are stretches of time. If not, the rows may be a whole finished test.
    """

    planned: Floats
    rivals: Floats
    stated: bool
    dated: bool

    def judged(self, seen: Record) -> Record:
        """A share that has moved is judged as it is now, unless that would hide an earlier fault."""
        moved = (seen["after"]["count"] > 0) & self.dated
        if moved.any():
            moved &= self.mismatched(seen["after"]) | ~self._replace(stated=False).mismatched(seen["before"])
        for name in ("share", "count"):
            seen[name][moved] = seen["after"][name][moved]
        stepped = (seen["after"]["count"] == 0) & (seen["before"]["share"] > 0) & self.dated
        seen["moved_at"][~(moved | stepped)] = np.nan
        return seen

    def early(self, seen: Record) -> Bools:
        """Where a verdict would rest on the first period alone."""
        return np.logical_and(seen["compared"] < 2, self.dated)

    def unplanned(self, seen: Record) -> Bools:
        return _beyond_chance(seen["share"], seen["count"], self.planned)

    @np.errstate(divide="ignore", invalid="ignore")
    def mismatched(self, seen: Record) -> Bools:
        """Which splits are close to one that may have been meant, yet too far from any to be chance."""
        odd = self.unplanned(seen)
        if self.stated or not odd.any():
            return odd
        share, count, nearest = seen["share"], seen["count"], _nearest_round(seen["share"])
        gap = np.minimum(_apart(share, nearest), _apart(share, self.planned))
        return odd & _beyond_chance(share, count, nearest) & (gap < _CLOSE) & ~self._round_in_all(seen)

    def meant(self, seen: Record) -> Floats:
        """The share that each was probably meant to be."""
        with np.errstate(divide="ignore"):
            far = self.mismatched(seen) & (_apart(seen["share"], self.planned) >= _CLOSE) & (not self.stated)
        return np.where(far, _nearest_round(seen["share"]), self.planned)

    def _round_in_all(self, seen: Record) -> Bools:
        """Whether the control and the variant have round shares of the whole experiment, as in 50:30:20."""
        pair = 1 / (1 + (1 - seen["share"]) * self.rivals)
        shares = np.array([1 - seen["share"], seen["share"]]) * pair
        control, variant = nearest = np.rint(shares / _STEP) * _STEP
        uneven = _apart(variant / (control + variant), 0.5) >= _CLOSE
        off = _beyond_chance(shares, seen["count"] / pair, nearest).any(axis=0)
        return (self.rivals > 0) & uneven & ~off


def watch(traffic: Record, rows: Rows, units: bool) -> Record:
    """Move each group's `traffic` on, and return what it shows after each row.

    `units` says that rows are known to be single units, whatever their size.
    """
    seen = np.zeros(len(rows.times), _SEEN)
    _watch(traffic, np.zeros(1, TRAFFIC), rows, units, seen)
    return seen


def as_plan(shares: Floats, count: float) -> list[str]:
    """The arms' round shares; or with enough digits that, as the plan, they are well within chance."""
    nearest = _nearest_round(shares) if len(shares) == 2 else np.rint(shares / _STEP) * _STEP
    if abs(nearest.sum() - 1) < 1e-9 and not _beyond_chance(shares, count, nearest).any():
        return [f"{100 * share:.4g}%" for share in nearest]
    error = 100 * math.sqrt(min(shares * (1 - shares)) / count)
    return [f"{share:.{max(math.ceil(-math.log10(error)), 1)}%}" for share in shares]


def _beyond_chance(share: Any, count: Any, planned: Any) -> Bools:
    return np.greater((share - planned) ** 2 * count, _CHANCE**2 * planned * (1 - planned))


def _nearest_round(share: Any) -> Any:
    return _ROUND[np.searchsorted((_ROUND[1:] + _ROUND[:-1]) / 2, share)]


@step
def _apart(a: Any, b: Any) -> Any:
    """Two shares' distance in log-odds."""
    return np.abs(np.log(a * (1 - b) / (b * (1 - a))))


@kernel.without_allocation
def _watch(states: Record, spare: Record, rows: Rows, units: bool, out: Record) -> None:
    for i in range(len(states)):
        traffic = states[i]
        for t in range(rows.starts[i], rows.starts[i + 1]):
            control, treatment = rows.cells[t, 0], rows.cells[t, 1]
            old, new = _present(control), _present(treatment)
            if (old or new) and rows.periods[t] != traffic["period"]:
                _close(traffic, units)
                traffic["period"] = rows.periods[t]
            _add(traffic["size"], control["size"] if old else 0.0, treatment["size"] if new else 0.0)
            _add(traffic["rows"], control["count"] if old else 0.0, treatment["count"] if new else 0.0)
            spare[0] = traffic  # the period may go on, so what is seen comes from closing a copy
            _close(spare[0], units)
            _show(spare[0], units, out[t])


@step
def _present(cell: Record) -> bool:
    """A user with no views was still assigned to an arm."""
    return bool(cell["size"] >= 0 and cell["total"] == cell["total"])


@step
def _add(counts: Record, control: float, treatment: float) -> None:
    counts["control"] += control
    counts["treatment"] += treatment


@step
def _clear(counts: Record) -> None:
    counts["control"] = counts["treatment"] = 0.0


@step
def _both(counts: Record) -> float:
    return counts["control"] + counts["treatment"]


@step
def _by_rows(sums: Record, periods: float, units: bool) -> bool:
    """Whether rows were randomised, so that their sizes are views and not units."""
    rows = _both(sums["rows"])
    return units or (rows > _MANY_ROWS * periods and _both(sums["size"]) < _MOST_VIEWS * rows)


@step
def _close(traffic: Record, units: bool) -> None:
    """End the open period."""
    stage, size, rows, unmatched = traffic["stage"], traffic["size"], traffic["rows"], traffic["unmatched"]
    by_rows = _by_rows(traffic, 1.0, units)
    now, before = (rows, stage["rows"]) if by_rows else (size, stage["size"])
    n, paired = _both(now), now["control"] * now["treatment"] > 0
    if paired or (0 < n < _CROWD and stage["periods"] + rows["treatment"] > 0):
        late = traffic["late"]
        lately = late["rows"] if by_rows else late["size"]
        if _stepped(before, now):
            traffic["ramped"] = 1.0
            traffic["earlier"] = before["treatment"] / _both(before)
            # A step near the limit may only be noticed some periods after it was taken.
            begun = _contrast(lately, before) > _MOVED**2 and not _stepped(lately, now)
            _restart(stage, late["start"] if begun else traffic["period"])
            _restart(late, traffic["period"])
        _extend(stage, traffic, now)
        _extend(late, traffic, now)
        if _contrast(now, before) >= _contrast(lately, before):
            _restart(late, traffic["period"])
            _extend(late, traffic, now)
        _add(unmatched, size["control"], size["treatment"])
    if unmatched["control"] * unmatched["treatment"] > 0:
        traffic["compared"] += 1
        _clear(unmatched)
    _clear(size)
    _clear(rows)


@step
def _restart(stage: Record, period: float) -> None:
    stage["start"] = period
    stage["periods"] = stage["squares"] = 0.0
    _clear(stage["size"])
    _clear(stage["rows"])


@step
def _extend(stage: Record, traffic: Record, now: Record) -> None:
    """By the open period, whose units are `now`."""
    stage["periods"] += 1
    stage["squares"] += now["treatment"] ** 2 / _both(now)
    _add(stage["size"], traffic["size"]["control"], traffic["size"]["treatment"])
    _add(stage["rows"], traffic["rows"]["control"], traffic["rows"]["treatment"])


@step
def _contrast(part: Record, whole: Record) -> float:
    """The squared standard errors between a part's share and that of the rest."""
    m, n = _both(part), _both(whole)
    if not (0 < m < n and whole["control"] * whole["treatment"] > 0):
        return 0.0
    share = whole["treatment"] / n
    return float((part["treatment"] - m * share) ** 2 / (share * (1 - share) * m * (n - m) / n))


@step
def _stepped(before: Record, now: Record) -> bool:
    """Whether the split has moved by a large step, and far beyond chance."""
    a, b, c, d = before["control"], before["treatment"], now["control"], now["treatment"]
    if a * b * c * d == 0:
        return False
    error = math.sqrt(1 / a + 1 / b + 1 / c + 1 / d)
    return abs(math.log(a * d / (b * c))) > max(_RAMP, 1.5 * _CHANCE * error)


@step
def _show(traffic: Record, units: bool, seen: Record) -> None:
    stage, periods = traffic["stage"], traffic["stage"]["periods"]
    by_rows, late = _by_rows(stage, periods, units), traffic["late"]
    counts, after = (stage["rows"], late["rows"]) if by_rows else (stage["size"], late["size"])
    seen["compared"] = traffic["compared"]
    seen["ramped"] = traffic["ramped"]
    seen["moved_at"] = stage["start"]
    seen["before"]["share"] = traffic["earlier"]
    if counts["control"] * counts["treatment"] > 0:
        n = _both(counts)
        share = seen["share"] = counts["treatment"] / n
        # Views come in clumps, which shows as a share that swings between periods by more than chance.
        swing = (stage["squares"] - n * share**2) / (periods - 1) if periods > 1 else 0.0
        clump = max(swing / (share * (1 - share)), 1.0)
        if not traffic["ramped"] or (periods >= _SETTLED and clump < _SETTLED):
            seen["count"] = n / clump
        split = 0 < after["control"] < counts["control"] and 0 < after["treatment"] < counts["treatment"]
        if split and periods - late["periods"] >= _SETTLED:  # each arm has units both before and after
            # A move is no swing, so the clumps are measured again without it.
            contrast, df = _contrast(after, counts), max(periods - 2, 1.0)
            clump = max((swing * (periods - 1) / (share * (1 - share)) - contrast) / df, 1.0)
            sure = contrast > clump * (_MOVED + 20 / df) ** 2  # few periods measure the clumps poorly
            if sure and (not traffic["ramped"] or clump < _SETTLED):
                m = _both(after)
                seen["moved_at"] = late["start"]
                seen["after"]["share"] = after["treatment"] / m
                seen["after"]["count"] = m / clump
                seen["before"]["share"] = (counts["treatment"] - after["treatment"]) / (n - m)
                seen["before"]["count"] = (n - m) / clump
