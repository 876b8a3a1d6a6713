"""A log with a row for each event, perhaps with an amount: counts whose exposure is the time that passes."""

from dataclasses import replace

from bide._jit import step
from bide.stopping.experiment.measures.counts import COUNTS


@step
def _pooled_variance(size: float, total: float, squares: float) -> float:
    """That of a compound Poisson process."""
    return squares / size


EVENTS = replace(COUNTS, name="events", column="events", pooled_variance=_pooled_variance, timed=True)
