"""How many events come together, judged by how much more often they are close than chance would make them.

The scatter between periods needs many bursts to show this. Closeness shows it from the first.
"""

import math

from bide._jit import Record, step
from bide.stopping.experiment.rows import floats

# `recent` is a fading total of the latest events, and `pairs` sums each event times that total.
BURSTS = floats("recent", "pairs")
_CLOSE = 0.5  # events are close within this share of the busier type's usual gap
_CHANCE_CLUMP = 2.0  # chance alone often makes bursts seem this large, and seldom one larger


@step
def add_gap(bursts: Record, arm: Record, busier: float, gap: float, total: float) -> float:
    """Take in a gap and the `total` that ends it. Returns the events in a burst: 1 if there are no bursts."""
    if not arm["total"] > 0:
        return 1.0
    amount = arm["squares"] / arm["total"]
    close = _CLOSE * amount / busier
    bursts["recent"] *= math.exp(-gap / close)
    bursts["pairs"] += 2 * total * bursts["recent"]
    bursts["recent"] += total
    # A log that is all one burst must not pass for a high and steady rate.
    rate = max(busier, arm["total"] / (arm["size"] + 4 * close))
    by_chance = 2 * rate * close / amount
    clump = 1 + bursts["pairs"] / arm["squares"] - by_chance
    belief = min(max(clump - _CHANCE_CLUMP, 0.0), 1.0)
    return float(1 + belief * (clump - 1))
