"""The kinds of thing that an experiment can measure."""

from bide.stopping.experiment.measures.counts import COUNTS
from bide.stopping.experiment.measures.events import EVENTS
from bide.stopping.experiment.measures.measure import Measure
from bide.stopping.experiment.measures.ratio import RATIO
from bide.stopping.experiment.measures.successes import SUCCESSES
from bide.stopping.experiment.measures.values import VALUES

__all__ = ["COUNTS", "EVENTS", "MEASURES", "RATIO", "SUCCESSES", "VALUES", "Measure"]

# The first whose column is named is the one meant. Events come first, since their amounts are a `value`.
MEASURES = [EVENTS, SUCCESSES, COUNTS, VALUES]
