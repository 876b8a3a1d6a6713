"""What a variant's guards show, in plain sentences."""

from typing import Any

from bide._words import belief, effect
from bide.stopping.experiment.control.guards import BROKEN, HOLDS


def guard_sentences(row: dict[str, Any]) -> list[str]:
    """One for each guard in a row of the summary, the weakest first."""
    guards = sorted(row.get("guards") or [], key=lambda one: 0.5 if one["holds"] is None else one["holds"])
    return [_sentence(guard, row) for guard in guards]


def guard_cell(row: dict[str, Any]) -> str:
    """For a table of groups: the guard that decided, if one did."""
    if row["guard"] is None:
        return ""
    broken = any(_is_broken(guard) for guard in row["guards"])
    return f"{row['guard']} {'broken' if broken else 'open'}"


def _is_broken(guard: dict[str, Any]) -> bool:
    return guard["holds"] is not None and bool(guard["holds"] <= BROKEN)


def _sentence(guard: dict[str, Any], row: dict[str, Any]) -> str:
    decided, absolute = guard["name"] == row["guard"], not guard["margin"].endswith("%")
    if _is_broken(guard):
        standing = "is broken" + ", which stops the test" * (decided and row["decision"] == "stop")
    elif guard["holds"] is not None and guard["holds"] >= HOLDS:
        standing = "holds"
    else:
        standing = "is not yet shown to hold" + ", which bars adopting" * decided
    lead = f"The guard on {guard['name']} {standing}"
    if guard["holds"] is None:
        clear = "" if absolute else ", and for a margin in percent, a mean clear of zero"
        return f"{lead}: it needs several periods or users whose values vary{clear}."
    size, low, high = (effect(guard[name], absolute) for name in ("effect", "low", "high"))
    return (
        f"{lead}: its effect is about {size} (95% interval {low} to {high}), and the chance that it is "
        f"within {guard['margin']} is {belief(guard['holds'])}."
    )
