"""Rows whose outcomes are not yet final wait in the state until they are."""

from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, readonly
from bide._fields import Fields
from bide.stopping.experiment.rows import Rows

_COLUMNS = tuple(name for name in Rows._fields if name != "starts")


class Ripened(NamedTuple):
    """The rows that waited and then the `new` ones, group by group. Those still `young` are blank."""

    rows: Rows
    new: Bools
    young: Bools


def too_young(rows: Rows, now: Floats, matures: float) -> Bools:
    """`now` is each group's latest time. The margin is for times whose last digits are rounded."""
    return np.repeat(now, np.diff(rows.starts)) - rows.times < matures * (1 - 1e-9)


def ripen(state: Fields, rows: Rows, matures: float) -> Ripened:
    """Release the waiting rows that have matured by the state's time, and keep the young ones."""
    if not matures:
        return Ripened(rows, np.ones(len(rows.times), bool), np.zeros(len(rows.times), bool))
    count = len(rows.starts) - 1
    waited = np.isfinite(state.get("waiting.times", np.empty((count, 0))))
    owner = np.r_[np.nonzero(waited)[0], np.repeat(np.arange(count), np.diff(rows.starts))]
    order = np.argsort(owner, kind="stable")
    owner = owner[order]
    columns = {}
    for name in _COLUMNS:
        given = getattr(rows, name)
        kept = state.get(f"waiting.{name}", np.empty((count, 0)))
        kept = kept.reshape(*waited.shape, *given.shape[1:])[waited]
        columns[name] = readonly(np.concatenate([kept, given])[order])
    rows = Rows(**columns, starts=readonly(np.searchsorted(owner, np.arange(count + 1)), np.int64))
    young = too_young(rows, state["time"], matures)
    whose = owner[young]
    place = np.arange(len(whose)) - np.searchsorted(whose, whose)
    for name, column in columns.items():
        kept = np.full((count, place.max(initial=-1) + 1, *column.shape[1:]), np.nan)
        kept[whose, place] = column[young]
        state[f"waiting.{name}"] = kept.reshape(count, -1)
    return Ripened(blanked(rows, young), order >= waited.sum(), young)


def blanked(rows: Rows, which: Bools) -> Rows:
    """With nothing seen in some of them."""
    size, total = (readonly(np.where(which[:, None], np.nan, column)) for column in (rows.size, rows.total))
    return rows._replace(size=size, total=total)
