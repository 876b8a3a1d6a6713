"""What is really in force, and the record of it from run to run, under any rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, kernel, record
from bide.engine.rule import in_words
from bide.engine.run import Result
from bide.filtering.series import Series
from bide.prepare.panel import Batch, Panel

# The time of a series' last reading, its longest gap, and a digest of its last decision's costs and plans.
# Also how many of its last readings are 0, and how many before those were clear of 0.
TOLD = record("read_at", "longest_gap", "terms", "zeros", "clear")
_RECORD = ["previous", "revisions", "rows_since_revision"]
_DECISIONS = ("hold", "revise", "publish", "ended")
HOLD, REVISE, PUBLISH, ENDED = range(4)
_SILENT_STEPS = 5  # more than a long weekend in daily rows
_SILENT_GAPS = 2  # times a series' longest gap so far, so that one that is read seldom has not ended
_CLEAR = 2.0  # a count that falls this low can be 0 by chance
_USUALLY_CLEAR = 12  # readings running
_HABIT = 4.0  # clear readings that make up for each earlier 0, so that nights are no stock-outs
_STOCK_OUT = 2, 26  # readings of 0. One is set aside as an outlier, and after so many the series has ended
_CHANGED = (
    "rows that an earlier run counted have changed, so it is left as it was. To correct them, give its "
    "whole history"
)


@dataclass
class Standing:
    """Each series' `last` decision, which has what it `held` and whether it `revised`, and the `_RECORD`."""

    last: Record
    told: Record

    def take_stock(self, batch: Batch, new: Series, replayed: Record, terms: Floats) -> None:
        """Set what was in force before this run, and the record until then.

        A run that repeats the last, on the same `terms`, takes its decision again. A series that has
        published nothing yet starts with the record of its replay.
        """
        last, told, panel = self.last, self.told, batch.panel
        again, stated = panel.earlier.repeat & (told["terms"] == terms), known(panel.current)
        last["previous"][~again], last["previous"][stated] = last["held"][~again], panel.current[stated]
        last["revisions"] -= again * (last["revised"] == 1)
        later = ~(new.times <= np.repeat(told["read_at"], new.lengths))
        last["rows_since_revision"] += np.nan_to_num(new.reduce(np.add, later))
        first = ~known(last["held"])
        last["revisions"][first] = (replayed["revisions"] - stated * (replayed["revised"] == 1))[first]
        last["rows_since_revision"][first] = replayed["rows_since_revision"][first]
        told[["read_at", "zeros", "clear"]][batch.counted == 0] = np.nan
        _count_zeros(readonly(new.values), new.starts, told)
        told["terms"], told["longest_gap"] = terms, _longest_gaps(new, told)
        latest = np.where(panel.rows_read > 0, new.reduce(np.fmax, new.times), np.nan)
        told["read_at"] = np.fmax(latest, told["read_at"])

    def propose(self, decided: Record) -> None:
        """Take a decision's figures, but hold what is in force."""
        kept = self.last[_RECORD].copy()
        self.last[:] = decided
        self.last[_RECORD], self.last["held"], self.last["revised"] = kept, kept["previous"], 0

    def publish(self, target: Floats, chosen: Bools) -> None:
        """A first value is no revision."""
        last, revised = self.last, chosen & known(self.last["previous"])
        last["held"][chosen], last["revised"][revised] = target[chosen], 1
        last["revisions"] += revised
        last["rows_since_revision"][revised] = 0

    def ended(self, panel: Panel, step: Floats) -> Bools:
        """Whether each series fell silent long before the table did."""
        silence = np.maximum(_SILENT_STEPS * step, _SILENT_GAPS * self.told["longest_gap"])
        return (panel.end - self.told["read_at"] > silence) & ~panel.earlier.refused

    @property
    def stocked_out(self) -> Bools:
        """Whether each series has fallen to exactly 0, from readings that were usually clear of it."""
        fewest, most = _STOCK_OUT
        return (
            (self.told["clear"] >= _USUALLY_CLEAR)
            & (fewest <= self.told["zeros"])
            & (self.told["zeros"] <= most)
        )

    def figures(self, panel: Panel, ended: Bools, own: dict[str, Any]) -> dict[str, Any]:
        """A rule's `own` figures, which have any "problem", among those that every rule has."""
        last, refused, first = self.last, panel.earlier.refused, ~known(self.last["previous"])
        cases = refused, ended, ~known(last["held"]), first
        figures = {"decision": np.select(cases, [np.nan, ENDED, np.nan, PUBLISH], last["revised"]), **own}
        figures |= {name: last[name].copy() for name in ("revisions", "rows_since_revision")}
        figures["rows"] = panel.earlier.rows + panel.series.lengths
        figures["basis"] = np.select([known(panel.current), first], ["current", "replay"], "state")
        figures["problem"] = np.where(refused, _CHANGED, figures.pop("problem"))
        figures["_kept"] = own.get("_kept", True) & ~refused
        if panel.time_names:
            rows = pl.Series(np.where(panel.rows_read > 0, panel.last_rows, np.nan), nan_to_null=True)
            figures["time"] = panel.clock.shown.gather(rows.cast(pl.Int64))
        return figures


def figures_of(result: Result[Any, Panel]) -> dict[str, Any]:
    """Those of all the blocks, without Polars where they are an array's: it cannot run after a fork."""
    blocks = [step.figures for step in result.steps.values()]
    join: Any = {name: pl.concat if name == "time" else np.concatenate for name in blocks[0]}
    return {name: join[name]([block[name] for block in blocks]) for name in blocks[0]}


def summary_of(figures: dict[str, Any]) -> pl.DataFrame:
    words = {"decision": in_words(figures["decision"], _DECISIONS), "_group": np.arange(len(figures["rows"]))}
    for name in figures.keys() & {"basis", "model", "warning", "problem"}:
        words[name] = pl.Series(figures[name].tolist(), dtype=pl.String)
    counts = dict.fromkeys(("revisions", "rows_since_revision"), pl.Int64)
    return pl.DataFrame(figures | words, nan_to_null=True).cast(counts)  # type: ignore[arg-type]


def known(values: Floats) -> Bools:
    """For each series, whether it has a value: a number, or a row of them."""
    return ~np.isnan(values.reshape(len(values), -1)[:, 0])


@kernel.without_allocation
def _count_zeros(values: Floats, starts: Ints, told: Record) -> None:
    for i in range(len(told)):
        zeros, clear = (told[i]["zeros"], told[i]["clear"]) if told[i]["zeros"] >= 0 else (0.0, 0.0)
        for value in values[starts[i] : starts[i + 1]]:
            if value == 0:
                zeros += 1
            elif value == value:
                clear = max(min(clear, 0.0) - _HABIT * zeros if zeros else clear, -_HABIT * _STOCK_OUT[1])
                zeros, clear = 0.0, clear + 1 if value > _CLEAR else min(clear, 0.0)
        told[i]["zeros"], told[i]["clear"] = zeros, clear


def _longest_gaps(new: Series, told: Record) -> Floats:
    """Between each series' readings, in any run."""
    read = np.flatnonzero(~np.isnan(new.values))
    times, starts = new.times[read], np.searchsorted(read, new.starts)
    some, gaps = np.diff(starts) > 0, np.diff(times, prepend=np.nan)
    first = starts[:-1][some]
    gaps[first] = times[first] - told["read_at"][some]
    longest = np.nan_to_num(told["longest_gap"])
    longest[some] = np.fmax(longest[some], np.fmax.reduceat(gaps, first))
    return longest
