"""Opens version 2, in which `stop` and `choose` took every row by itself.

Nothing here may follow a change in the models.
"""

from typing import Any

import numpy as np

from bide._fields import Fields


def migrate(settings: dict[str, Any], history: Fields, state: Fields) -> None:
    """To version 3, in place."""
    if settings["job"] == "track" or not history:
        return
    history["counted"] = history["rows"]
    if settings["job"] != "stop":
        return
    state["rows"] = history["rows"].astype(float)
    if "waiting.times" in state:
        state |= _waiting(state, len(settings.get("guard") or ()), 2 if settings["lift"] else 1)


def _waiting(state: Fields, guards: int, sides: int) -> Fields:
    """Each measure kept its own rows that were not yet final. Now they wait together."""
    prefixes = ["waiting.", *(f"guard{i}.waiting." for i in range(guards))]
    old = [
        {name: state.pop(prefix + name) for name in ("times", "periods", "size", "total", "squares")}
        for prefix in prefixes
    ]
    times = old[0]["times"]
    sums = {
        name: np.stack([own[name].reshape(*times.shape, sides) for own in old], axis=2)
        for name in ("size", "total", "squares")
    }
    sums |= {"negative": np.minimum(sums["total"], 0), "count": np.ones_like(sums["size"])}
    entries = {"time": times, "period": old[0]["periods"], "rows": np.ones_like(times)}
    entries |= {f"sums.{name}": column for name, column in sums.items()}
    return {f"waiting.{name}": column for name, column in entries.items()}
