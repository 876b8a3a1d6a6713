"""One experiment's variants in plain sentences. The summary's first column names them."""

import polars as pl

from bide._text import printable
from bide._words import belief, listed

_NAMED = 6  # more variants than this are counted


def action(summary: pl.DataFrame, control: str) -> str:
    """The one thing to do."""
    adopted, going, stopped = (_named(summary, decision) for decision in ("adopt", "continue", "stop"))
    if not (adopted or going):
        return f"Stop testing {stopped}" + f" and keep {control}" * (not summary["decision"].null_count())
    first = f"Adopt {adopted}" if adopted else f"Continue testing {going}"
    return first + f", and stop {stopped}" * bool(stopped)


def reasons(summary: pl.DataFrame, held: int = 0) -> list[str]:
    """What the table of variants does not show. `held` of them go on only for an open guard."""
    control = belief(max(1 - float(summary["best"].sum()), 0.0))
    best = f"The chance that the control is best is {control}. " * bool(summary["best"].count())
    lines = [f'{best}"better" and "effect" are against the control.']
    if (summary["decision"] == "continue").sum() - held > 1:
        lines.append("It is still worth waiting to tell the leader from its rivals.")
    if "continue" in summary["decision"]:
        today = _named(summary, "adopt", "if_now")
        lines.append(f"If you must decide today, {f'adopt {today}' if today else 'keep the control'}.")
    return lines


def _named(summary: pl.DataFrame, decision: str, field: str = "decision") -> str:
    names = [printable(str(name)) for name in summary.filter(pl.col(field) == decision)[:, 0]]
    if len(names) > _NAMED:
        return f"{len(names)} variants"
    return listed(names)
