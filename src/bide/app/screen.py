"""A tab as HTML. The browser changes only what differs from the screen before."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import ChoiceLoader, PackageLoader

from bide._errors import BideError
from bide._text import count
from bide.app import recipes
from bide.app.answering import Answer, Answerer
from bide.app.curve import Curve
from bide.app.examples import EXAMPLES
from bide.app.form import MEASURES, SPECS, Field, field_of, offered
from bide.app.guard import UPLOAD_LIMIT
from bide.app.plot import plot
from bide.app.tab import Tab, View
from bide.options.mentions import mentions
from bide.options.spec import Option
from bide.tables import Reading, Table
from bide.views.html import TEMPLATES
from bide.views.stakes import Payoff
from bide.views.verdict import Listing

PAGES = TEMPLATES.overlay(loader=ChoiceLoader([PackageLoader("bide.app"), PackageLoader("bide.views")]))
_PAGE = 12  # rows of a table of groups
_PREVIEW_ROWS = 8
_PREVIEW_COLUMNS = 30
_SIZES = ("trials", "exposure", "count", "variance")


def screen(answerer: Answerer, tab: Tab, curve: Curve | None, traced: bool) -> str:
    """A `curve` that is not yet `traced` for these inputs is shown faint."""
    if not (tab.file or tab.question):
        return PAGES.get_template("welcome.html").render(examples=EXAMPLES, limit=UPLOAD_LIMIT)
    answer, verdict, view = answerer.answer(tab), answerer.verdict(tab), tab.view
    table, whole = answer.survey and answer.survey.table, answer.verdict
    shown: dict[str, Any] = {"plot": None, "groups": None}
    if whole and (picture := whole.picture):
        group = whole.drawn[0] if view.group is None else view.group
        inputs = answer, group, view.stretch, tab.width
        shown["plot"] = answerer.recall("plot", inputs, lambda: plot(picture(group), view.stretch, tab.width))
        if listing := next((each for each in whole.listings if each.groups is not None), None):
            shown["groups"] = listing, group, *_page(listing, view)
        shown |= {"command": answer.recipe(recipes.command), "python": answer.recipe(recipes.python)}
    return PAGES.get_template("work.html").render(
        shown,
        answer=answer,
        verdict=verdict,
        view=view,
        problem=mentions(answer.problem, SPECS[answer.job]),
        read=table and answerer.recall("preview", table, lambda: _preview(table)),
        form=[(group, [*map(_fields(answer), options)]) for group, options in _grouped(answer.job)],
        curve=curve if curve and curve.points and answer.job in ("track", "backtest") else None,
        traced=traced,
        size=_PAGE,
    )


def _page(listing: Listing, view: View) -> tuple[pl.Series, int]:
    """The rows that are found, in order, and where among them this page starts."""
    rows = listing.rows
    if wanted := view.wanted.strip().lower():
        names = (
            column.values.cast(pl.String).str.to_lowercase() for column in listing.columns[: listing.names]
        )
        found = pl.select(pl.any_horizontal(name.str.contains(wanted, literal=True) for name in names))
        rows = rows.filter(found.to_series()[rows])
    if view.column is not None and view.column < len(listing.columns):
        rows = rows[
            listing.columns[view.column].values[rows].arg_sort(descending=view.descending, nulls_last=True)
        ]
    return rows, _PAGE * min(view.page, max(len(rows) - 1, 0) // _PAGE)


def _preview(table: Table) -> tuple[str, pl.DataFrame]:
    """A line on the table, and its first rows."""
    columns = {}
    for name in table.names[:_PREVIEW_COLUMNS]:
        with suppress(BideError, pl.exceptions.PolarsError):  # such as lists, which no job reads
            columns[name] = table.head(name, _PREVIEW_ROWS).cast(pl.String).fill_null("")
    line = f"{table.source} has {count(len(table), 'row')} and {count(len(table.names), 'column')}."
    return line, pl.DataFrame(columns)


def _grouped(job: str) -> list[tuple[Any, list[Option[Any, Any]]]]:
    groups = (
        (group, [x for x in options if x.name in offered(job)])
        for group, options in SPECS[job].grouped().items()
    )
    return [(group, options) for group, options in groups if options]


def _fields(answer: Answer) -> Callable[[Option[Any, Any]], Field]:
    """Each option's control, with what the file and the answer so far say of it."""
    survey, options, result = answer.survey, answer.options, answer.result
    columns = list(dict.fromkeys(survey.table.names)) if survey else []
    if answer.outcomes:
        columns = list(
            dict.fromkeys(
                [*columns, *answer.outcomes.table(Reading()).names, Path(answer.outcomes.name).stem]
            )
        )
    paired = answer.job == "stop" and "lift" in options and "arm" not in options
    names = {
        "control": survey.labels.get(options.get("arm", ""), []) if survey else [],
        "sheet": answer.file.sheets if answer.file and survey else [],
        "guard": [] if paired else columns,  # paired arms need a column each
        "where": columns,
        "current": columns if result and answer.job == "track" and result.data.groups > 1 else [],
    }
    found, units = dict(answer.guesses), {"lift": "" if options.get("absolute") else "%"}
    if result and answer.job != "plan":
        data, spec = result.data, result.spec
        found = {"time": data.time_names or None} | found
        if answer.job in ("track", "backtest"):
            clock, units = (
                data.clock,
                dict.fromkeys(("error_cost", "current", "min", "max", "step"), data.what[0]),
            )
        else:
            clock, found["control"] = result.rule.shape.clock, data.shape.control
            units |= dict.fromkeys(("ship_cost", "run_cost"), Payoff.of(spec.columns).noun)
        counted = "trial" if answer.job == "choose" and not data.time_names else clock.describe(1)[2:]
        units["LENGTH"] = counted and f"{counted}s"
    elif result:
        units |= dict.fromkeys(("ship_cost", "run_cost"), Payoff.of(result.spec).noun) | {"LENGTH": "periods"}

    def field(option: Option[Any, Any]) -> Field:
        name, shape = option.name, option.kind.metavar
        listed = names.get(name, columns if shape.startswith("COLUMN") else [])
        several = shape == "COLUMN,..." and (paired or name not in (*MEASURES, *_SIZES))
        unit = units.get(name, units.get(shape, ""))
        return field_of(option, answer.typed, found.get(name), listed, several)._replace(unit=unit)

    return field
