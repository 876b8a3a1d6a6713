"""Guards in a `stop` job: each one's rule and state, and what they do to verdicts and summaries."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide._fields import Fields
from bide._jit import Record
from bide.jobs.stop.margins import Guard
from bide.stopping.experiment.control.guards import Reading, Standing, read_guard
from bide.stopping.experiment.control.rule import AgainstControl
from bide.stopping.experiment.measures import RATIO, VALUES


class GuardRule(NamedTuple):
    guard: Guard
    rule: AgainstControl

    @classmethod
    def beside(cls, main: AgainstControl, guard: Guard, sized: bool) -> "GuardRule":
        """A guard may be a count or an amount, so only its rows' own scatter can show its noise."""
        learner = replace(
            main.learner,
            measure=RATIO if sized else VALUES,
            lift=abs(guard.margin),
            absolute=guard.absolute,
            sigma=0.0,
        )
        return cls(guard, replace(main, learner=learner))


@contextmanager
def own_state(state: Fields, number: int) -> Iterator[Fields]:
    """One guard's part of the state, under the names that the main measure's has, and on its clock."""
    prefix = f"guard{number}."
    own = {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}
    own["time"] = state["time"]
    yield own
    state |= {prefix + name: array for name, array in own.items() if name != "time"}


def readings(guards: Sequence[GuardRule], beliefs: Sequence[Record]) -> Reading:
    """With a column for each guard."""
    each = [read_guard(rule, own, guard.margin) for (guard, rule), own in zip(guards, beliefs, strict=True)]
    return Reading(*np.stack(each, axis=-1))


def guarded_rows(reading: Reading, verdicts: Floats, final: Bools) -> Fields:
    standing = Standing.of(reading.holds)
    return {"verdict": standing.verdicts(verdicts, final), "guards_hold": standing.sound}


def guarded_groups(guards: Sequence[GuardRule], reading: Reading, figures: Fields, final: Bools) -> Fields:
    """The figures that guards change or add. "guards_hold" is for the pool of variants."""
    standing, own = Standing.of(reading.holds), figures["verdict"]
    verdicts = standing.verdicts(own, final)
    names = np.array([guard.name for guard, _ in guards], object)
    margins = np.array([guard.written for guard, _ in guards], object)
    # The main measure says nothing of how long an open guard will take, nor of what that wait is worth.
    worth = np.where(standing.sound, figures["worth_waiting"], np.nan)
    waits = np.where(standing.sound, figures["time_to_verdict"], np.nan)
    listed = {"name": np.tile(names, (len(own), 1)), "margin": np.tile(margins, (len(own), 1))}
    return {
        "verdict": verdicts,
        "time_to_verdict": np.where(verdicts == 0, waits, 0.0),
        "worth_waiting": np.where(verdicts == 0, worth, 0.0),
        "if_now": np.where(standing.sound, figures["if_now"], "stop"),
        "guard": np.where(
            standing.broken | ((own == 1) & ~standing.sound), names[standing.weakest], np.array(None)
        ),
        "guards_hold": standing.sound,
    } | {f"guards.{name}": column for name, column in (listed | reading._asdict()).items()}


def with_guards_listed(figures: Fields) -> dict[str, pl.Series | np.ndarray]:
    """The figures with the guards' in two columns: the one that decided, and a list of them all."""
    if "guard" not in figures:
        return dict(figures)
    parts = {name.removeprefix("guards."): x for name, x in figures.items() if name.startswith("guards.")}
    groups, count = parts["name"].shape
    flat = pl.DataFrame({name: x.ravel().tolist() for name, x in parts.items()}).fill_nan(None)
    by_group = flat.group_by(pl.int_range(groups * count) // count, maintain_order=True)
    return {name: x for name, x in figures.items() if not name.startswith("guards")} | {
        "guard": pl.Series(figures["guard"].tolist(), dtype=pl.String),
        "guards": by_group.agg(guards=pl.struct(*parts))["guards"],
    }
