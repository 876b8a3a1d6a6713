"""The stage in which guards hold verdicts back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide._jit import Record
from bide.options.margins import Guard
from bide.stopping.experiment.control.guards import Reading, Standing, read_guard
from bide.stopping.experiment.control.rule import AgainstControl
from bide.stopping.experiment.measures import RATIO, VALUES


def guard_model(main: AgainstControl, guard: Guard, sized: bool) -> AgainstControl:
    """A guard may be a count or an amount, so only its rows' own scatter can show its noise."""
    measure = RATIO if sized else VALUES
    learner = replace(
        main.learner, measure=measure, lift=abs(guard.margin), absolute=guard.absolute, sigma=0.0
    )
    return replace(main, learner=learner)


def guarded(
    guards: Sequence[Guard],
    models: list[AgainstControl],
    beliefs: list[Record],
    verdict: Floats,
    due: Bools,
    figures: dict[str, Any],
) -> Bools:
    """Change the `verdict` of each look, and the groups' `figures`. Returns where every guard holds."""
    each = [
        read_guard(model, own, guard.margin)
        for guard, model, own in zip(guards, models, beliefs, strict=True)
    ]
    reading, now = Reading(*np.stack(each, axis=-1)), slice(-len(figures["verdict"]), None)
    standing = Standing.of(reading.holds)
    decided = (standing.broken | ((verdict == 1) & ~standing.sound))[now]
    verdict[:] = standing.verdicts(verdict, due)
    sound, going = standing.sound[now], verdict[now] == 0
    # The main measure says nothing of how long an open guard will take, nor of what that wait is worth.
    for name in ("time_to_verdict", "worth_waiting"):
        figures[name] = np.where(going, np.where(sound, figures[name], np.nan), 0.0)
    figures["if_now"] = np.where(sound, figures["if_now"], -1.0)
    names = pl.Series([*(guard.name for guard in guards), None])
    figures["guard"] = names.gather(np.where(decided, standing.weakest[now], len(guards)))
    listed = {
        "name": [guard.name for guard in guards] * len(sound),
        "margin": [guard.written for guard in guards] * len(sound),
    }
    flat = pl.DataFrame(
        listed | {name: x[now].ravel() for name, x in reading._asdict().items()}, nan_to_null=True
    )
    figures["guards"] = flat.to_struct().reshape((len(sound), len(guards))).arr.to_list()
    return standing.sound
