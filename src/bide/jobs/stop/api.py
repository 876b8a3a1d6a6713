"""`bide.stop` and `bide.Stopper`."""

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from bide._checks import finite, readings
from bide._errors import DataError, ModelError
from bide.jobs.python import (
    Frame,
    is_table,
    keywords_in_errors,
    method_call,
    on_table,
    table_call,
)
from bide.jobs.stop.job import STOP, rule_for
from bide.jobs.stop.spec import StopSpec
from bide.jobs.stop.stakes import StreamSpec
from bide.jobs.stop.stream import Stream
from bide.options.margins import kind_of
from bide.prepare.cells import Shape
from bide.prepare.cumulative import only_rises
from bide.stopping.experiment.measures import COUNTS, RATIO, SUCCESSES, VALUES, Measure
from bide.tables import Times

_NUMBERS = (float, int, np.integer, np.floating)
_LISTS = (tuple, list)
_NOTICED = 7  # rows, by which running totals show


@table_call(StopSpec, type(None))
def stop(frame: Frame | str, spec: StopSpec) -> Frame:
    """Continue, stop or adopt, for each group of a file or of a pandas, Polars, Arrow or Dask frame.

    Paired columns are lists, the control's first.
    """
    if not is_table(frame):
        raise ModelError(
            f"stop takes a frame, not a {type(frame).__name__}. For an array, use Bandit.posterior."
        )
    return on_table(STOP, spec, frame, not spec.summary)


class Stopper:
    """Decides each period as it comes, exactly as `bide.stop` would. Its memory never grows.

    It takes the stakes and the prior as `bide.stop` does. Lengths of time are plain numbers.
    """

    @method_call(StreamSpec)
    def __init__(self, spec: StreamSpec) -> None:
        self._options, self._rows, self._time = spec, 0, -1.0
        self._stream: Stream | None = None
        self._measure = ""
        self._arms = 2 if spec.lift else 1
        self._sizes: list[Any] = []  # the first few, to notice running totals

    def update(
        self,
        value: Any = None,
        *,
        successes: Any = None,
        trials: Any = None,
        counts: Any = None,
        exposure: Any = None,
        time: float | None = None,
        guards: Mapping[str, Any] | None = None,
    ) -> SimpleNamespace:
        """Take one row, and return the fields of `--json`.

        Against a control, each is a pair: its own first. `guards` has such a pair for each guard, by name.
        """
        if value is not None:
            measure, total, alone = (
                VALUES if trials is None else RATIO,
                value,
                successes is None and counts is None,
            )
        elif successes is not None:
            measure, total, alone = SUCCESSES, successes, counts is None
        else:
            measure, total, alone = COUNTS, counts, counts is not None
        if not alone or (self._stream and self._measure != measure.name):
            raise DataError("Give one of value, successes and counts, and the same one each time.")
        size = trials if exposure is None else exposure
        now = self._time + 1 if time is None else finite("time", time)
        if self._rows and now < self._time:
            raise DataError(f"time goes back from {self._time:g} to {now:g}.")
        row = [now, *_cells(measure, total, size, self._arms)]
        if guards is not None or self._options.guard:
            row += self._guarded(guards or {}, row[1:3])
        if self._rows < _NOTICED and size is not None and self._options.cumulative is None:
            self._notice_totals(row[1 : 1 + self._arms])
        if self._stream is None:
            with keywords_in_errors(StreamSpec):
                self._stream = rule_for(
                    self._options, Shape(Times.rows(1), measure, size is not None)
                ).stream()
            self._measure = measure.name
        self._rows += 1
        self._time = now
        return self._stream.take(row, self._rows, time is not None)

    def _notice_totals(self, sizes: list[float]) -> None:
        if self._rows == _NOTICED - 1 and all(map(only_rises, np.transpose([*self._sizes, sizes]))):
            raise DataError(
                "These rows look like running totals. Make the Stopper with cumulative=True, or False "
                "if they are fresh."
            )
        self._sizes.append(sizes)

    def _guarded(self, totals: Mapping[str, Any], sizes: list[float]) -> list[float]:
        """Each guard's pair of totals, end to end."""
        names = [guard.name for guard in self._options.guard]
        if not isinstance(totals, Mapping) or set(totals) != set(names):
            wanted = ", ".join(f"{name!r}: (control, treatment)" for name in dict.fromkeys(names))
            raise DataError(f"guards must match the Stopper's guard, as {{{wanted}}}, but is {totals!r}.")
        pairs = ((name, zip(_cells(VALUES, totals[name], None, 2)[2:], sizes, strict=True)) for name in names)
        return [x * n if kind_of(name) == "average" else x for name, pair in pairs for x, n in pair]


def _cells(measure: Measure, total: Any, size: Any, arms: int) -> list[float]:
    """Each arm's size, and then each arm's total. Only an unusual row pays for the checks on arrays."""
    size = 1.0 if size is None else size
    if arms == 1:
        if _usual(measure, total, size):
            return [float(size), float(total)]
    elif _is_pair(total):
        old, new = size if _is_pair(size) else (size, size)
        if _usual(measure, total[0], old) and _usual(measure, total[1], new):
            return [float(old), float(new), float(total[0]), float(total[1])]
    total = readings("The row", np.atleast_1d(total))[None]
    if total.shape != (1, arms) or np.size(size) not in (1, arms):
        raise DataError(
            f"A row needs {'one number' if arms == 1 else 'a pair, (control, treatment)'}, not {total[0]}."
        )
    size = readings("The row", np.broadcast_to(size, (1, arms)))
    if measure.check:
        measure.check(total, size, lambda _: "This row")
    elif (size < 0).any() or (total < measure.lowest).any():
        raise DataError(f"Counts and exposures cannot be negative, but are {total[0]} and {size[0]}.")
    return [*size[0].tolist(), *total[0].tolist()]


def _is_pair(given: Any) -> bool:
    return len(given) == 2 if isinstance(given, _LISTS) else type(given) is np.ndarray and given.shape == (2,)


def _usual(measure: Measure, total: Any, size: Any) -> bool:
    """Whether these are plain numbers, to which no check could object."""
    if not (isinstance(total, _NUMBERS) and isinstance(size, _NUMBERS)):
        return False
    total, size = float(total), float(size)
    possible = 0 < size < math.inf and measure.lowest <= total / size <= measure.highest
    return possible and math.isfinite(total) and not (measure.check and total % 1)
