"""Whether a rate or an effect has changed, and when. Every learner of an experiment asks in this one way.

The periods are split where the two parts differ most. If that is far more than their noise explains, the
later part is kept and split again, so a fade is followed to where it has settled.

Second differences, or bends, show a noise that neither a break nor a fade inflates. Any beyond that of
sampling may be correlated, and so may pass for a change. That part counts for as much as an autoregression
with the same bends and residuals would.

A sale or an outage is no change. Once it has passed, what it added is left out of the search, though it
still counts in every belief.

Only running sums at the ends of some periods are kept: all the recent ones, and fewer of the older.
"""

import math
from typing import NamedTuple

from bide._jit import Record, record, step
from bide.stopping.experiment.weighing import t_factor

_MARKS = 32
_FEWEST = 3  # periods in a part; fewer could be one odd day
# A squared score must pass this, and more for each e-fold by which the later part is shorter than the whole,
# since there are so many more stretches of that length in which luck could have struck.
_SURPRISE, _MORE_LOOKS = 12.0, 3.0
_BEYOND_LUCK = 8.0  # the squared score of outcomes that are missing
_NO_WANDER = 12.0  # more, where the noise is not that of sampling. A correlation of 0.8 then seldom passes.
_SETTLING = 5.0  # the same for a later split, since a change is then known and its tail is likely
_MOST_WIDENING = 7.0  # of what the bends show. A path that is smoother than that is a fade, and no wander.
_BENEFIT = 0.5  # standard errors of a correlation that are forgiven, or luck would often hide a change
_HIDDEN_WANDER = 14.0  # so many periods show half of their wander; the parts' means take the rest
_LONGEST_EPISODE = 8  # periods: a week's sale and a day more
_ODD = 25.0  # its squared score against the periods before it
_CYCLES = 0.05  # of a log's rate: as much as part of a week's cycle leaves in a stretch of a week or more
_UNRIPE = 0.6  # of the earlier level, below which a last period may be waiting for its outcomes
_EMPTY = 0.15  # and the very last must be below this


class Mark(NamedTuple):
    """Running sums at the end of a period. What may change is `total` over `scale`.

    Attributes:
        time: At which the next period starts.
        variance: Of the total, up to a factor.
        level: Over `size`, what the arms pay on average.
    """

    time: float
    periods: float
    total: float
    scale: float
    variance: float
    size: float
    level: float


# Mark 0 is the start, and `last` the latest. If there has been a change, it came at the mark `since`, up to
# which the figure was `before`; `noise` is the factor on the later variance, known with `df` degrees of
# freedom. From any mark `unripe` on, the arms have shown next to nothing, and `noise` is of the rest.
# `odd` is the part of the total that came from episodes which have passed.
CHANGE = record(
    "last", "since", "before", "noise", "df", "unripe", **dict.fromkeys((*Mark._fields, "odd"), _MARKS)
)


class _Residuals(NamedTuple):
    """Of some periods, for a variance of 1: the squares about their fit, and their second differences'."""

    squares: float
    df: float
    bends: float
    triples: float


_NONE = _Residuals(0.0, 0.0, 0.0, 0.0)


@step
def note_period(change: Record, mark: Mark) -> None:
    """Add a mark. If there is no room, one goes whose neighbours are closest for their age."""
    last = int(change["last"])
    if not mark.variance > change["variance"][last]:
        return
    c = change
    columns = c["time"], c["periods"], c["total"], c["scale"], c["variance"], c["size"], c["level"], c["odd"]
    if last == _MARKS - 1:
        gone = _least_needed(change["periods"], mark.periods)
        for sums in columns:
            for k in range(gone, last):
                sums[k] = sums[k + 1]
        last -= 1
    for sums, latest in zip(columns, mark):  # noqa: B905 - Numba's zip has no strict
        sums[last + 1] = latest
    change["odd"][last + 1] = change["odd"][last]
    change["last"] = last + 1


@step
def note_episode(change: Record, floor: float) -> None:
    """If the last period is back where the figure was before a few odd ones, level those."""
    periods, last = change["periods"], int(change["last"])
    best, most, usual = 0, 0.0, 0.0
    for k in range(last - 2, _FEWEST, -1):
        if periods[last - 1] - periods[k] > _LONGEST_EPISODE:
            break
        before = max(k - _LONGEST_EPISODE, 0)
        level = _steady_mean(change, before, k)
        gap = _steady_mean(change, k, last - 1) - level
        score = gap * gap / (_variance(change, k, last - 1) + _variance(change, before, k))
        if score > most and abs(_steady_mean(change, last - 1, last) - level) < abs(gap) / 3:
            best, most, usual = k, score, level
    if not most > _ODD * floor:
        return
    # Earlier episodes count as noise here, so that what comes every week is not odd.
    first, squares = max(best - 2 * _LONGEST_EPISODE, 0), 0.0
    for k in range(first, best):
        squares += (mean_between(change, k, k + 1) - usual) ** 2 / _variance(change, k, k + 1)
    if most > _ODD * t_factor(math.sqrt(_ODD), best - first - 1.0) * squares / (best - first - 1):
        for k in range(best + 1, last + 1):
            j = min(k, last - 1)
            excess = (mean_between(change, best, j) - usual) * (change["scale"][j] - change["scale"][best])
            change["odd"][k] = change["odd"][best] + excess


@step
def _least_needed(periods: Record, now: float) -> int:
    gone, least = 1, math.inf
    for k in range(1, _MARKS - 1):
        gap = (periods[k + 1] - periods[k - 1]) / (now - periods[k] + 1e-9)
        if gap < least:
            gone, least = k, gap
    return gone


class Watching(NamedTuple):
    """What is known of a figure's noise.

    Attributes:
        floor: That of sampling, or 0 if that is unknown. It grows with a `counted` mean.
        timed: Whether it is of a log. Its gaps are far from normal, so the floor is taken for all the noise.
        shortest: The least size of a part, which for a log is its length of time.
        least: A noise that no part is taken to be under. Rare payoffs have quiet spells by chance.
        fading: Whether it may not have settled, so that it takes more to be told from a wander.
    """

    floor: float
    counted: bool
    timed: bool
    fading: bool
    shortest: float
    least: float


@step
def find_change(change: Record, given: Watching) -> None:
    change["since"], first, last = 0.0, 0, _ripe(change, given.floor)
    change["unripe"] = last if last < change["last"] else 0
    if change["unripe"]:
        change["noise"], change["df"] = _noise(_NONE, _residuals(change, 0, last, False), given.floor, True)
    for _ in range(last):
        k = _best_split(change, first, last, given)
        if k == 0 or not _is_change(change, first, k, last, given):
            return
        before, after = _residuals(change, first, k, True), _residuals(change, k, last, False)
        noise = (given.floor, math.inf) if given.timed else _noise(before, after, given.floor, True)
        change["noise"], change["df"] = max(noise[0], given.least), noise[1]
        change["since"], change["before"], first = k, mean_between(change, 0, k), k


@step
def _is_change(change: Record, first: int, k: int, last: int, given: Watching) -> bool:
    """Whether the parts on either side of mark k differ by more than luck explains."""
    periods, floor, whole = change["periods"], given.floor, _steady_mean(change, first, last)
    early, late = _steady_mean(change, first, k), _steady_mean(change, k, last)
    needed = _SETTLING if first else _SURPRISE
    needed += _MORE_LOOKS * math.log((periods[last] - periods[first]) / (periods[last] - periods[k]))
    if (late - early) ** 2 <= needed * floor * (_variance(change, first, k) + _variance(change, k, last)):
        return False  # as it nearly always is, and the noise is never less
    before, after = _residuals(change, first, k, True), _residuals(change, k, last, given.fading)
    noise, df = (floor, math.inf) if given.timed else _noise(before, after, floor, False)
    variance = (_CYCLES * whole) ** 2 if given.shortest else 0.0
    for start, stop, mean, own in ((first, k, early, before), (k, last, late, after)):
        # A part with a wild row is as noisy as that row makes it.
        uneven = own.squares / max(own.df, 1.0) if start == k else 0.0
        least = 0.0 if given.timed else max(own.bends / max(own.triples, 1.0), uneven) / 2
        least = max(least, floor * mean / whole) if given.counted and whole > 0 else least
        variance += max(noise, least, given.least) * _variance(change, start, stop)
    score = (late - early) ** 2 / max(variance, 1e-24 * (late * late + early * early), 1e-300)
    if given.fading and first == 0 and noise > floor:
        needed += _NO_WANDER * (1 - floor / noise)
    return df > 0 and score > needed * t_factor(math.sqrt(score), df)


@step
def mean_between(change: Record, first: int, last: int) -> float:
    scale = change["scale"][last] - change["scale"][first]
    return float((change["total"][last] - change["total"][first]) / scale) if scale else 0.0


@step
def _steady_total(change: Record, first: int, last: int) -> float:
    """Without the episodes that have passed."""
    return float(change["total"][last] - change["total"][first] - change["odd"][last] + change["odd"][first])


@step
def _steady_mean(change: Record, first: int, last: int) -> float:
    scale = change["scale"][last] - change["scale"][first]
    return _steady_total(change, first, last) / scale if scale else 0.0


@step
def _variance(change: Record, first: int, last: int) -> float:
    """Of that mean, for a noise of 1."""
    scale = change["scale"][last] - change["scale"][first]
    return float((change["variance"][last] - change["variance"][first]) / scale**2) if scale else math.inf


@step
def _best_split(change: Record, first: int, last: int, given: Watching) -> int:
    best, most, periods, size = 0, 0.0, change["periods"], change["size"]
    fewest = 1 if given.timed else _FEWEST
    for k in range(first + 1, last):
        lasting = min(size[k] - size[first], size[last] - size[k]) >= given.shortest
        if lasting and periods[k] - periods[first] >= _FEWEST and periods[last] - periods[k] >= fewest:
            gap = _steady_mean(change, k, last) - _steady_mean(change, first, k)
            score = gap * gap / (_variance(change, first, k) + _variance(change, k, last))
            if score > most:
                best, most = k, score
    return best


@step
def _residuals(change: Record, first: int, last: int, sloping: bool) -> _Residuals:
    """Squares about the mean, or about a line if the figure may be `sloping`. Bends about the line."""
    mean, count = _steady_mean(change, first, last), last - first
    along = reach = squares = bends = previous = earlier = 0.0
    for k in range(first, last):
        miss, place = _point(change, k, mean, first, last)
        along, reach = along + miss * place, reach + place * place
    slope = along / reach if count > 2 and reach > 0 else 0.0
    for k in range(first, last):
        miss, place = _point(change, k, mean, first, last)
        off = miss - slope * place
        squares += off * off if sloping else miss * miss
        if k > first + 1:
            bends += (earlier - 2 * previous + off) ** 2 / 6
        earlier, previous = previous, off
    return _Residuals(squares, count - 1.0 - (sloping and count > 2), bends, max(count - 2.0, 0.0))


@step
def _point(change: Record, k: int, mean: float, first: int, last: int) -> tuple[float, float]:
    """The standard miss of the stretch after mark k, and its place about the middle of its part."""
    variances = change["variance"]
    sd = math.sqrt(variances[k + 1] - variances[k])
    miss = _steady_total(change, k, k + 1) - mean * (change["scale"][k + 1] - change["scale"][k])
    return miss / sd, sd * (variances[k] + variances[k + 1] - variances[first] - variances[last])


@step
def _noise(before: _Residuals, after: _Residuals, floor: float, wary: bool) -> tuple[float, float]:
    """The noise of a sum of periods, and its degrees of freedom.

    A change that was found may yet be a wander, so what is believed of the later part must be `wary`.
    """
    triples, df = before.triples + after.triples, (before.triples + after.triples) / 2
    if not triples > 1:
        return floor, 0.0
    shown = (before.bends + after.bends) / triples
    if shown <= floor * (1 + 2 * math.sqrt(2 / df)):
        return max(shown, floor), 4 * df
    # With a correlation r, residuals are 1 / (1 - r) times what the bends show. A sum's variance is then
    # (1 + r) / (1 - r) times the residuals'.
    free = before.df + after.df
    plain = (before.squares + after.squares) / free
    excess, ratio = max(plain - floor, 0.0), max(plain / shown, 1.0)
    if wary:
        hidden = 1 + _HIDDEN_WANDER / free
        return floor + excess * hidden * (2 * ratio * hidden - 1), df
    ratio = max(ratio * (1 - _BENEFIT / math.sqrt(free + 1)), 1.0)
    return floor + min(excess * (2 * ratio - 1), (shown - floor) * _MOST_WIDENING), free


@step
def _ripe(change: Record, floor: float) -> int:
    """The mark after which the level falls away to nothing, as in cohorts too young to have outcomes."""
    level, size, variances, last = change["level"], change["size"], change["variance"], int(change["last"])
    k = last
    while k > _FEWEST and level[k - 1] != 0:
        share = (level[k] - level[k - 1]) / (size[k] - size[k - 1]) / (level[k - 1] / size[k - 1])
        if not -_EMPTY < share < (_EMPTY if k == last else _UNRIPE):
            break
        k -= 1
    if k == last:
        return last
    due = level[k] / size[k] * (size[last] - size[k])  # what those periods should have had
    beyond_luck = due * due > _BEYOND_LUCK * floor * variances[k] * (size[last] - size[k]) / size[k]
    return k if beyond_luck and floor > 0 else last
