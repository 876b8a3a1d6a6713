"""Running sums of how totals scatter: between the units of a period, and from period to period.

Each is a least-squares line through the origin, updated by its residuals, so large offsets cost no digits.
"""

import math

from bide._jit import Record, record, step

CORRELATIONS = (0.0, 0.3, 0.55, 0.75, 0.9)  # of one period's noise with the next one's

# Totals y against sizes x: the sum of x squared, the best slope, and the squared residuals about it.
LINE = ("weight", "slope", "squares")

# `open` is the line through this period's units. The closed periods' variances add up, weighted, to
# `squares`. They came from `rows` rows in `periods` periods.
UNITS = record(
    *("size", "total", "open_rows"), *("squares", "weight", "df", "rows", "periods"), open=record(*LINE)
)

# A period has a total D, a level C that D is in proportion to, and a variance V, known up to a factor.
_EACH = len(CORRELATIONS)
PERIODS = record(
    *("count", "variance", "variance_squared"),
    *("last_total", "last_level", "last_variance"),
    *("step_squares", "step_weight"),  # for the steps from one period to the next
    line=record(*LINE),
    # By correlation: the line through the standardised periods once that correlation is taken out; what
    # it adds to the variance of their sum; and the next period's covariance with that sum.
    whitened=record(**dict.fromkeys(LINE, _EACH)),
    covariance=_EACH,
    carried=_EACH,
)

# Both, for an arm by itself. `size` and `total` are those of its closed periods.
NOISE = record("size", "total", units=UNITS, periods=PERIODS)


@step
def _extended(weight: float, slope: float, squares: float, x: float, y: float) -> tuple[float, float, float]:
    """A line's sums with one more point."""
    miss, wider = y - slope * x, weight + x * x
    if wider == 0:
        return weight, slope, squares + miss * miss
    return wider, slope + miss * x / wider, squares + miss * miss * weight / wider


@step
def extend(line: Record, x: float, y: float) -> None:
    line["weight"], line["slope"], line["squares"] = _extended(
        line["weight"], line["slope"], line["squares"], x, y
    )


@step
def _squares_about(line: Record, slope: float) -> float:
    return float(line["squares"] + line["weight"] * (line["slope"] - slope) ** 2)


@step
def add_row_of_units(units: Record, size: float, total: float, squares: float) -> None:
    """With `squares`, the row sums up `size` units of size 1. With NaN, it is one unit of that size."""
    units["size"] += size
    units["total"] += total
    if squares == squares and size > 0:
        extend(units["open"], math.sqrt(size), total / math.sqrt(size))
        units["open"]["squares"] += squares
        units["open_rows"] += size
    else:
        extend(units["open"], size, total)
        units["open_rows"] += 1


@step
def add_cell(units: Record, cell: Record, summary: bool) -> None:
    """Add many units, or one row, which may be a `summary` of units of size 1."""
    if not cell["count"] > 1:
        add_row_of_units(units, cell["size"], cell["total"], cell["squares"] if summary else math.nan)
        return
    units["size"] += cell["size"]
    units["total"] += cell["total"]
    units["open_rows"] += cell["count"]
    root = math.sqrt(cell["weight"])
    extend(units["open"], root, root * cell["slope"])
    units["open"]["squares"] += cell["squares"]


@step
def close_units(units: Record, weight: float) -> tuple[float, float]:
    """End a period. Returns its variance for a size of 1, by the delta method, and the degrees of freedom."""
    line, size = units["open"], units["size"]
    variance = df = 0.0
    if units["open_rows"] > 1 and weight > 0 and size * size > line["weight"] * (1 + 1e-9):
        variance = _squares_about(line, units["total"] / size) / (size - line["weight"] / size)
        df = size * size / line["weight"] - 1  # a few large units count for less than many even ones
        units["squares"] += weight * variance
        units["weight"] += weight
        units["df"] += df
        units["rows"] += units["open_rows"]
        units["periods"] += 1
    units["size"] = units["total"] = units["open_rows"] = 0.0
    line["weight"] = line["slope"] = line["squares"] = 0.0
    return variance, df


@step
def between_units(units: Record) -> float:
    """The variance for a size of 1 that the closed periods' units show, or NaN."""
    return float(units["squares"] / units["weight"]) if units["weight"] > 0 else math.nan


@step
def add_period(periods: Record, D: float, C: float, V: float) -> None:
    sd, lines = math.sqrt(V), periods["whitened"]
    last_D, last_C, last_V = periods["last_total"], periods["last_level"], periods["last_variance"]
    for k in range(len(CORRELATIONS)):
        rho, x, y = CORRELATIONS[k], C / sd, D / sd
        if last_V > 0:
            fresh = math.sqrt(1 - rho * rho)
            x = (x - rho * last_C / math.sqrt(last_V)) / fresh
            y = (y - rho * last_D / math.sqrt(last_V)) / fresh
        lines["weight"][k], lines["slope"][k], lines["squares"][k] = _extended(
            lines["weight"][k], lines["slope"][k], lines["squares"][k], x, y
        )
        periods["covariance"][k] += 2 * sd * periods["carried"][k]
        periods["carried"][k] = rho * (periods["carried"][k] + sd)
    both = abs(C) + abs(last_C)
    if last_V > 0 and both > 0:
        periods["step_squares"] += ((D * last_C - last_D * C) / both) ** 2
        periods["step_weight"] += (V * last_C**2 + last_V * C**2) / both**2
    extend(periods["line"], C, D)
    periods["count"] += 1
    periods["variance"] += V
    periods["variance_squared"] += V * V
    periods["last_total"], periods["last_level"], periods["last_variance"] = D, C, V


@step
def close_period(noise: Record) -> None:
    size, total = noise["units"]["size"], noise["units"]["total"]
    if size > 0:
        close_units(noise["units"], size)
        add_period(noise["periods"], total, size, size)
        noise["size"] += size
        noise["total"] += total


@step
def between_periods(periods: Record, slope: float, changing: bool) -> tuple[float, float]:
    """The variance of the periods' sum, were they independent, and its degrees of freedom; or NaN and 0.

    `slope` is the estimate of D over C. Where that may change, only the steps between periods are noise.
    """
    if periods["count"] < 2:
        return math.nan, 0.0
    if changing:
        if not periods["step_weight"] > 0:
            return math.nan, 0.0
        factor = periods["step_squares"] / periods["step_weight"]
        return factor * periods["variance"], (periods["count"] - 1) * 2 / 3
    even = periods["variance"] ** 2 / periods["variance_squared"]  # as many periods of equal variance
    if not even > 1 + 1e-9:
        return math.nan, 0.0
    return _squares_about(periods["line"], slope) * even / (even - 1), even - 1
