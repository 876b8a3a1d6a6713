"""The keywords for costs and limits beyond the plain square, as a `Tracker` takes them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bide._checks import finite, non_negative, one, positive
from bide._errors import ModelError


class Term(NamedTuple):
    """Its name in `Costs` and in a run's record, and the check that a value must pass."""

    saved_as: str
    check: Callable[[str, Any], Any]


TERMS = {
    "over": Term("over", positive),
    "under": Term("under", positive),
    "move_cost": Term("move", non_negative),
    "min": Term("lowest", finite),
    "max": Term("highest", finite),
    "step": Term("rung", positive),
    "lead": Term("lead", partial(one, non_negative)),
    "review": Term("review", partial(one, positive)),
}


def checked_terms(error_cost: Any, **keywords: Any) -> dict[str, Any]:
    """Those that were given, under their names in `Costs`."""
    given = {name: TERMS[name].check(name, value) for name, value in keywords.items() if value is not None}
    if ("over" in given) != ("under" in given):
        raise ModelError("over and under go together. Give what a unit costs each way.")
    if "over" in given and np.any(np.not_equal(error_cost, 1)):
        raise ModelError("Give either error_cost, or over and under, not both.")
    lowest, highest = given.get("min", -np.inf), given.get("max", np.inf)
    # Arrays of unlike lengths are refused later, where the number of series is known.
    comparable = np.size(lowest) == np.size(highest) or 1 in (np.size(lowest), np.size(highest))
    if comparable and np.any(lowest > highest):
        raise ModelError(f"min={lowest} is above max={highest}, so no value is allowed. Swap them.")
    return {TERMS[name].saved_as: value for name, value in given.items()}
