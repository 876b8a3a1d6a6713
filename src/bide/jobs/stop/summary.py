"""A stopping rule's figures as the user sees them, with any warning or problem."""

from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._fields import Fields
from bide._normal import normal_cdf
from bide.jobs.stop.spec import Stakes
from bide.stopping.experiment.noise import EVENTS, VALUES
from bide.tables import Times

_VERDICTS = pl.Series(["stop", "continue", "adopt", None])
_MONEY = ("worth", "loss_if_stop", "loss_if_continue", "loss_if_adopt")


def summarise(figures: Fields, rows: Any, options: Stakes, times: Times, kind: int) -> pl.DataFrame:
    """The figures as the user sees them: in words, in money and on the calendar."""
    figures = figures | {name: figures[name] * (options.worth or 1.0) for name in _MONEY if name in figures}
    if options.lift is None:
        problem = np.select(
            [np.isnan(figures["belief"]), (figures["size"] == 0) & (kind == VALUES)],
            ["the rows rule out both types", "it has no readings"],
            "",
        )
        warning = np.where(
            figures.pop("misfit") > 3,
            "neither type fits the data, so the belief only says which is nearer. Try other types, "
            "--may-change or --lift",
            "",
        )
    else:
        share, planned = figures["share"], options.split
        problem = np.where((share > 0) & (share < 1), "", "it needs rows for both the control and a variant")
        z = (share - planned) * np.sqrt(figures["size"] / (planned * (1 - planned)))
        off = (normal_cdf(-np.abs(z)) < 5e-4) & (kind != EVENTS) & (problem == "")
        large = (
            "the effect is far larger than --lift allows for, so its size is understated. Try a larger --lift"
        )
        warning = np.where(figures.pop("misfit") > 5, large, "").astype(object)
        warning[off] = [
            f"the treatment has {x:.2%} of the traffic, too far from {100 * planned:g}% to be chance. Check "
            "how it is assigned, or give the planned share with --split"
            for x in share[off]
        ]
    first = ["verdict", "belief", "cutoff" if options.lift is None else "effect"]
    columns: dict[str, Any] = dict.fromkeys(first) | {"rows": rows} | figures
    columns |= {name: np.where(problem == "", figures[name], np.nan) for name in first[:2]}
    columns |= {name: verdict_words(columns[name]) for name in ("verdict", "crossed_to")}
    columns |= {name: times.at(figures[name]).stamps for name in ("crossed_at", "time")}
    for name, texts in (("warning", warning), ("problem", problem)):
        columns[name] = pl.Series([text or None for text in texts.tolist()], dtype=pl.String)
    return verdict_frame(columns)


def verdict_words(verdicts: Floats) -> pl.Series:
    return _VERDICTS.gather(np.nan_to_num(verdicts + 1, nan=3).astype(np.uint32))


def verdict_frame(columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(
        {"decision" if name == "verdict" else name: x for name, x in columns.items()}, nan_to_null=True
    )
