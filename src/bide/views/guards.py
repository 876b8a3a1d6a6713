"""The words for guards, and the scorecard that sets them beside the main measure."""

from functools import partial
from typing import Any

import polars as pl

from bide._text import belief, effect
from bide.tables.quantities import parse_number
from bide.views.stakes import mean_of
from bide.views.verdict import Column, Interval, Listing, Row, Scorecard

_BOUNDLESS = 10.0  # a relative harm beyond which an interval's end is only rounding
_STANDINGS = {"holds": "holds", "likely": "probably holds", "open": "not yet shown", "broken": "broken"}


def limit(guard: Row) -> str:
    return f"{guard['name']} {_direction(guard)}"


def deciding(row: Row) -> Row:
    """The guard that decided a variant's verdict."""
    return next(
        guard for guard in row["guards"] if guard["name"] == row["guard"] and guard["status"] != "holds"
    )


def cell(row: Row) -> str:
    """The guard that decided, if one did."""
    return (
        f"{row['guard']} {'broken' if deciding(row)['status'] == 'broken' else 'open'}"
        if row["guard"]
        else ""
    )


def sentences(row: Row, wait: str) -> list[str]:
    """On each guard that is not sure to hold, the weakest first. A likely one must `wait` so long."""
    doubtful = [guard for guard in row.get("guards") or [] if guard["status"] not in ("holds", None)]
    doubtful.sort(key=lambda guard: (guard["status"] != "broken", guard["holds"] or 0.5))
    return [_sentence(guard, row, wait) for guard in doubtful]


def _sentence(guard: Row, row: Row, wait: str) -> str:
    lead, decided = f"The guard that {limit(guard)}", guard["name"] == row["guard"]
    if guard["holds"] is None:
        clear = "" if _is_absolute(guard) else ", and for a margin in percent, a mean clear of zero"
        return f"{lead} is not yet shown to hold: it needs several periods or users whose values vary{clear}."
    if guard["status"] == "broken":
        stops = ", which stops the test" * (decided and row["decision"] == "stop")
        return f"{lead} is broken{stops}: its effect is {_effect(guard['effect'], _is_absolute(guard))}."
    if guard["status"] == "open":
        return f"{lead} is not yet shown to hold{', which bars adopting' * decided}. {_worst(guard)}"
    chance = f"{belief(guard['holds'])} likely to hold, given that most changes leave such a measure alone"
    return f"{lead} is {chance}. {_worst(guard)}" + f" So bide waits for proof {wait}." * decided


def _worst(guard: Row) -> str:
    rises = guard["margin"].startswith("+")
    harm, way = guard["high" if rises else "low"], "rise" if rises else "fall"
    if harm is None:
        return f"The arms show neither a difference nor any noise, so no {way} can be ruled out."
    if not _is_absolute(guard) and harm > _BOUNDLESS:
        return "It has been too rare to rule out any rise."
    if (harm > 0) != rises:
        return f"The data point away from any {way}, but are too few for proof."
    return f"The data cannot rule out a {way} of {effect(abs(harm), _is_absolute(guard)).lstrip('+')}."


def _direction(guard: Row) -> str:
    way = "rise" if guard["margin"].startswith("+") else "fall"
    return f"may not {way} by more than {guard['margin'][1:]}"


def _is_absolute(guard: Row) -> bool:
    return not (guard["margin"] or "%").endswith("%")


def scorecard(variants: list[Row], spec: Any, control: str) -> Scorecard:
    """`variants` are those of one experiment, each with its "_name"."""
    better = f"{'lower' if spec.lower_is_better else 'higher'} is better"
    main = "/".join([spec.totals[-1], *spec.sizes[-1:] * (not spec.mean)])
    cells, intervals = [], []
    for row in variants:
        for measure in (row, *row["guards"]):
            guard, absolute = measure is not row, spec.absolute if measure is row else _is_absolute(measure)
            size, low, high = [measure[name] for name in ("effect", "low", "high")]
            shown = partial(_effect, absolute=absolute)
            cells.append(
                (
                    row["_name"],
                    measure["name"] if guard else main,
                    *_means(measure, bool(spec.successes) and not guard),
                    None
                    if size is None
                    else shown(size)
                    + ("" if guard or row["observed"] is None else f" (seen {shown(row['observed'])})"),
                    None if size is None else f"{shown(low)} to {shown(high)}",
                    better if not guard else _direction(measure) if measure["margin"] else "only reported",
                    _STANDINGS.get(measure["status"]) if guard else None,
                )
            )
            margin = parse_number(measure["margin"]) if guard and measure["margin"] else None
            intervals.append(None if size is None else Interval(size, low, high, margin))
    alone = len(variants) == 1
    titles = ["variant", "measure", control, variants[0]["_name"] or "treatment" if alone else "its figure"]
    titles += ["effect", "95% interval", "aim", "guard"]
    columns = [
        Column(title, pl.Series(values, dtype=pl.String))
        for title, values in zip(titles, zip(*cells, strict=True), strict=True)
    ]
    return Scorecard(Listing(columns[alone:], "Scorecard", 2 - alone), intervals)


def _effect(x: float, absolute: bool) -> str:
    return effect(x, absolute) if absolute or x < _BOUNDLESS else f"over {effect(_BOUNDLESS, False)}"


def _means(measure: Row, chance: bool) -> list[str | None]:
    means = measure["control_mean"], measure["treatment_mean"]
    gap = None if None in means else means[1] - means[0]
    return [None if mean is None else mean_of(mean, chance, gap) for mean in means]
