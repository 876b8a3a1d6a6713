"""The members, filtered side by side and weighted by their recent errors.

A member is scored on its next forecast, and on the value that it would have held over the usual time
between revisions. One member is a plain mean that starts afresh when a CUSUM test finds a shift.

A filter is one record of `FILTER`, and the family one of `FAMILY`. Fixed offsets within a record show the
compiler that the members are independent, so it runs them in vector lanes.
"""

import math

from bide._jit import Record, record, step
from bide.filtering.auto.family import MEMBERS, REACH
from bide.filtering.auto.outliers import OUTLIERS, judge, usually_lasts

FILTER = record(
    "hold",  # the usual number of steps between revisions
    "held_error",  # the weighted mean squared error of the aims
    "readings",
    "unseen",  # steps since the last reading
    "last_level",  # the estimate just after that reading
    "fast",  # two averages of the squared error
    "slow",
    "sparseness",  # the share of the expected demand that fell on rows with none
    "lump",  # the variance that such demand has, however quiet it has been of late
    # `seen` counts the readings since a member started. `aim` and `scatter` are the running mean and
    # variance of what it would have published.
    **dict.fromkeys(("m", "b", "c", "d", "seen", "score", "weight", "aim", "scatter"), MEMBERS),
    cusum=2,  # down and up, with the number and the sum of the readings in each
    run=2,
    run_total=2,
    **OUTLIERS,
)

FIRST_READINGS = 8  # until it has more, the filter calls nothing an outlier
_DISAGREEMENT = 2.2  # fitted so that a test's size is right on simulated local levels


@step
def variance(f: Record, members: Record) -> float:
    """Of the next one-step error. The floor keeps rounding error from counting as news."""
    share = members["fast_share"] * (1 - f["sparseness"])  # a run of zeros is no calm spell
    return share * f["fast"] + (1 - share) * f["slow"] + 1e-6 * f["outlier"]


@step
def level(f: Record) -> float:
    """The members' weighted estimate of the present value."""
    total = 0.0
    for j in range(MEMBERS):
        total += f["weight"][j] * (f["m"][j] + f["c"][j])
    return total


@step
def level_variance(f: Record, members: Record) -> float:
    """Of the estimate's error: each member's own, were it the true model, and the members' disagreement.

    That counts for less at high gains, where the estimate stays near the last reading whatever the model.
    """
    mean, own, apart, kept = level(f), 0.0, 0.0, 0.0
    for j in range(MEMBERS):
        w, gain = f["weight"][j], max(members["gain"][j], 1 / f["seen"][j])
        own, kept = own + w * gain * (1 - gain), kept + w * (1 - gain)
        apart += w * (f["m"][j] + f["c"][j] - mean) ** 2
    return own * f["slow"] + _DISAGREEMENT * kept * apart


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
    """Take in a reading. An outlier counts as one standard deviation, and the rest of it is held apart.

    Returns the error that it learnt from, as if after one step, and the sum of any blip that has just passed.
    """
    gap, n = max(f["unseen"], 1.0), f["readings"]
    if n == 0:
        for j in range(MEMBERS):
            f["m"][j] = y
    error = y - level(f) if n else 0.0
    guessed = _guessed(f, members, gap) if gap > 1 else 0.0
    shift, passed = judge(f, error)
    if shift != 0:
        _shift(f, members, shift)
    error -= shift + f["pending"]
    # A trend may have stopped during a gap, so all that it added there is in doubt.
    one_step = variance(f, members)
    expected = max(one_step, f["lump"]) * gap + guessed
    usual = 1 / (gap + guessed / one_step) if guessed > 0 else 1 / gap  # one step's share of that variance
    doubt = guessed / (guessed + one_step) if guessed > 0 else 0.0
    limit = members["tail"] ** 2 * expected if n > FIRST_READINGS else math.inf
    square = error * error
    if n > 0:
        # One outlier says little about the variance, but a second of its size does, unless they are shifts.
        counted = min(square, max(limit, f["outlier"] * (1 - usually_lasts(f, members)) ** 2)) * usual
        f["fast"] += max(members["fast"], 1 / n) * (counted - f["fast"])
        f["slow"] += max(members["slow"], 1 / n) * (counted - f["slow"])
    taken = math.copysign(math.sqrt(expected), error) if square > limit else error
    clipped = y - f["pending"] - (error - taken)
    _weigh(f, members, clipped, usual / variance(f, members) if variance(f, members) > 0 else 0.0)
    if doubt > 0:
        _rejoin(f, clipped, doubt, min(gap, n))
    _watch_mean(f, members, clipped)
    for j in range(MEMBERS):
        f["seen"][j] += 1
        e = clipped - f["m"][j] - f["c"][j]
        # Until a member has seen enough, it is a plain mean or a straight line.
        least = min((1 + 2 * members["drifts"][j]) / f["seen"][j], 1.0)
        gain, lasting = max(members["gain"][j], least), max(members["lasting"][j], least)
        # A gap lets the level wander, so the reading after it counts for more.
        wander = 1 + (gap - 1) * gain
        e *= wander / (1 - gain + gain * wander)
        drift = members["drifts"][j] * max(members["drift"][j], 1 / (n + members["drift_doubt"]))
        lasting = min(lasting, gain + (lasting - gain) / gap)
        f["m"][j] += lasting * e
        f["c"][j] += (gain - lasting) * e
        f["b"][j] += drift * lasting * e / gap
    _aim(f, members)
    f["last_level"] = level(f)
    if square > limit:
        f["pending"], f["outlier"] = y - f["last_level"], square
    f["readings"], f["unseen"] = n + 1, 0.0
    return taken * math.sqrt(usual), passed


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
def _shift(f: Record, members: Record, shift: float) -> None:
    """Move every member by an outlier that has lasted."""
    f["seen"][0] = 2.0  # the plain mean starts afresh from the two readings that were held apart
    for j in range(MEMBERS):
        passing = max(1 - (members["lasting"][j] + 1e-9) / (members["gain"][j] + 1e-9), 0.0)
        f["m"][j] += (1 - passing) * shift
        f["c"][j] += passing * shift


@step
def _watch_mean(f: Record, members: Record, y: float) -> None:
    """Restart member 0, the plain mean, from the readings since a shift."""
    z = (y - f["m"][0]) / math.sqrt(f["slow"]) if f["slow"] > 0 else 0.0
    for side in range(2):
        evidence = (2 * side - 1) * z - members["slack"]
        f["cusum"][side] = max(f["cusum"][side] + evidence, 0.0)
        # It takes three readings, this among them, or the mean would restart from a blip.
        if f["cusum"][side] > members["shift"] and f["run"][side] > 1 and evidence > 0:
            f["m"][0] = f["run_total"][side] / f["run"][side]
            f["seen"][0] = f["run"][side]
            f["cusum"][side] = 0.0
        going = f["cusum"][side] > 0
        f["run"][side] = going * (f["run"][side] + 1)
        f["run_total"][side] = going * (f["run_total"][side] + y)


@step
def _aim(f: Record, members: Record) -> None:
    """Average in each member's forecast for the middle of a usual hold."""
    middle = (max(f["hold"], 1.0) + 1) / 2
    at, rate = int(min(middle, REACH)), max(1 / middle, 1 / (f["readings"] + 1))
    now, before = members["own_response"][at], members["own_response"][at - 1]
    for j in range(MEMBERS):
        passing = f["c"][j] * now[j] + f["d"][j] * before[j]
        move = f["m"][j] + f["b"][j] * middle + passing - f["aim"][j]
        f["aim"][j] += rate * move
        f["scatter"][j] = (1 - rate) * (f["scatter"][j] + rate * move * move)


@step
def _weigh(f: Record, members: Record, y: float, precision: float) -> None:
    total = 0.0
    for j in range(MEMBERS):
        total += f["weight"][j] * ((y - f["aim"][j]) ** 2 + f["scatter"][j])
    f["held_error"] += max(members["slow"], 1 / (f["readings"] + 1)) * (total - f["held_error"])
    held_precision = 1 / f["held_error"] if f["held_error"] > 0 else 0.0
    worst = members["tail"] ** 2  # a score is minus twice the log likelihood, which is flat from here on
    share = 1 / math.sqrt(max(f["hold"], 1.0))  # errors within one hold are much alike
    for j in range(MEMBERS):
        soon = (y - f["m"][j] - f["c"][j]) ** 2 * precision
        held = ((y - f["aim"][j]) ** 2 + f["scatter"][j]) * held_precision
        f["score"][j] = (1 - members["forget"]) * f["score"][j] + min(soon, worst) + share * min(held, worst)
    # A few sales say little about the gain, so sparse demand leans toward a usual one while it is young.
    lean = members["sparse_lean"] * f["sparseness"]
    lean *= (1 - members["forget"]) ** f["readings"] if lean > 0 else 0.0
    usual = members["sale_gain"] * (1 - f["sparseness"])
    for j in range(MEMBERS):
        unusual = abs(members["gain"][j] - usual) + abs(members["lasting"][j] - usual)
        f["weight"][j] = f["score"][j] + lean * unusual
    # The CUSUM test takes lumps for shifts, so the mean that it restarts is doubted for as long as they come.
    f["weight"][0] += 2 * members["sparse_lean"] * f["sparseness"]
    for j in range(MEMBERS):
        f["weight"][j] = f["weight"][j] if members["prior"][j] > 0 else math.inf
    best = math.inf
    for j in range(MEMBERS):
        best = min(best, f["weight"][j])
    for j in range(MEMBERS):
        # Near enough to exp(-x), and unlike it runs in vector lanes.
        root = 1 / (1 + max(f["weight"][j] - best, 0.0) * (members["sharpness"] / 16))
        f["weight"][j] = members["prior"][j] * (((root * root) ** 2) ** 2) ** 2
    total = 0.0
    for j in range(MEMBERS):
        total += f["weight"][j]
    for j in range(MEMBERS):
        f["weight"][j] *= 1 / total
