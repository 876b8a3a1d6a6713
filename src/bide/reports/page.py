"""A result as one HTML file that needs nothing else."""

from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader

from bide import __version__
from bide._text import printable
from bide.jobs.choose.job import ChooseResult
from bide.jobs.learn.job import Learnt
from bide.jobs.plan.job import PlanResult, plan_for
from bide.jobs.stop.job import StopResult
from bide.reports.figures import images
from bide.reports.pictures import pictures
from bide.reports.text import backtest as backtest_text
from bide.reports.text import choose as choose_text
from bide.reports.text import learn as learn_text
from bide.reports.text import plan as plan_text
from bide.reports.text import stop as stop_text
from bide.reports.text import track as track_text
from bide.reports.what_if import Change, alternatives, tried

MOST_GROUPS = 500
MOST_PICTURES = 6
_LEADING = 3  # reasons above the picture; they come in order of importance


@dataclass(frozen=True)
class _Parts:
    """What differs from job to job."""

    text: Any
    assumptions: list[str]
    table: tuple[list[str], list[list[Any]]] | None = None
    groups: int = 1
    second_table: tuple[str, list[str], list[list[Any]]] | None = None


def page(result: Any, command: str) -> str:
    if isinstance(result, PlanResult):
        parts = _Parts(plan_text, stop_text.premises(result.spec))
        others = _what_if(result, dict(tried(result.spec, plan_for)))
    elif isinstance(result, Learnt):
        parts, others = _learn(result), []
    else:
        parts = {"track": _track, "backtest": _backtest, "stop": _stop, "choose": _choose}[result.name](
            result
        )
        others = _what_if(result, alternatives(result))
    environment = Environment(
        loader=PackageLoader("bide.reports", "."),
        autoescape=True,
        finalize=lambda x: printable("" if x is None else str(x)),
    )
    return environment.get_template("page.html").render(
        headline=parts.text.headline(result),
        reasons=parts.text.reasons(result) if parts.groups == 1 or parts.text is track_text else [],
        notices=result.notices,
        images=images(pictures(result, MOST_PICTURES)),
        leading=_LEADING,
        parts=parts,
        tables=[table for table in (parts.table and ("", *parts.table), parts.second_table) if table],
        more=max(parts.groups - MOST_GROUPS, 0),
        what_if=[(change, parts.text.brief(other)) for change, other in others],
        read=result.read,
        command=command,
        version=__version__,
    )


def _what_if(result: Any, varied: dict[Change, Any]) -> list[tuple[str, Any]]:
    """The job as given and with each input varied, all from the same start."""
    return [("As given", result), *((change.title, other) for change, other in varied.items())]


def _track(result: track_text.TrackResult) -> _Parts:
    groups = result.summary.height
    table = track_text.group_rows(result, MOST_GROUPS) if groups > 1 else None
    return _Parts(track_text, track_text.premises(result.spec), table, groups)


def _backtest(result: Any) -> _Parts:
    table, worst = backtest_text.rule_rows(result), backtest_text.worst_rows(result)
    return _Parts(backtest_text, track_text.premises(result.spec), table, second_table=worst)


def _stop(result: StopResult) -> _Parts:
    groups = result.summary.height
    table = stop_text.group_rows(result, MOST_GROUPS) if groups > 1 else None
    return _Parts(stop_text, stop_text.premises(result.spec), table, groups)


def _choose(result: ChooseResult) -> _Parts:
    groups = 1 if choose_text.tests_in(result) == 1 else result.summary.height
    table = choose_text.group_rows(result, MOST_GROUPS)
    return _Parts(choose_text, choose_text.premises(result.spec), table, groups)


def _learn(result: Learnt) -> _Parts:
    header, rows = learn_text.rule_rows(result)
    return _Parts(learn_text, learn_text.premises(result), (header, rows) if rows else None)
