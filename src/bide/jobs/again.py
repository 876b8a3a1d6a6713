"""Decide again under other stakes, in a time that does not grow with the rows. No state file is touched."""

import numpy as np

from bide._errors import ModelError
from bide.engine.state.saved import Resumed
from bide.jobs.runner import BLOCK_ROWS, J, Job, Result, decide

_MOST_GROUPS = 100  # any one experiment has fewer, and their sums take next to no memory


def keeps_sums(job: Job) -> bool:
    """Whether a result is to hold its state, though none is saved."""
    return len(job.source.groups) <= _MOST_GROUPS


def from_sums(job: J, result: Result[J]) -> Result[J]:
    """As a later run with no new rows would, from the result's state."""
    seen, earlier = np.diff(job.source.groups.starts), result.resumed
    rows = seen if earlier is None else seen + earlier.rows - earlier.seen
    return decide(job, Resumed(seen, rows, result.outcome.state, np.zeros(len(seen), bool)))


def from_rows(job: J, result: Result[J]) -> Result[J]:
    """For stakes that the sums depend on. It takes a whole history that is quick to learn."""
    earlier = result.resumed
    if job.source.groups.starts[-1] > BLOCK_ROWS or (earlier and (earlier.seen < earlier.rows).any()):
        raise ModelError("The sums depend on these stakes, so run the whole history with them.")
    return decide(job)
