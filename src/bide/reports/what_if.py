"""The same job with one input halved and doubled, to show how much the verdict leans on it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from bide._errors import BideError, StateError
from bide._words import listed
from bide.engine.run import Result
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.runner import decide
from bide.jobs.stop.stakes import Stakes
from bide.tables.quantities import parse_number

MOST_ROWS = 50_000  # past this, deciding again would slow the command, so a headline does not try it
MOST_GROUPS = 2_000  # with saved state a group may bring one row, and still take as long as a short series
MOST_BACKTEST_ROWS = 2_000  # a backtest tunes every rival again, which takes far longer a row

_FACTORS = {0.5: ("halved", "halving"), 2.0: ("doubled", "doubling")}
_TITLES = {"prior": "prior odds", "revisions": "budget"}


class Change(NamedTuple):
    """One option of a spec, halved or doubled."""

    option: str
    factor: float

    @property
    def title(self) -> str:
        """As in "Horizon doubled"."""
        return f"{self._noun.capitalize()} {_FACTORS[self.factor][0]}"

    @property
    def phrase(self) -> str:
        """As in "doubling the horizon"."""
        return f"{_FACTORS[self.factor][1]} the {self._noun}"

    @property
    def _noun(self) -> str:
        return _TITLES.get(self.option, self.option.replace("_", " "))


_decided: WeakKeyDictionary[Any, dict[Change, Any]] = WeakKeyDictionary()


def flips(result: Any, verdict_of: Callable[[Any], object]) -> list[str]:
    """The changes that give another verdict, such as "doubling the horizon". A large table gets none."""
    if not affordable(result):
        return []
    verdict = verdict_of(result)
    return [change.phrase for change, other in alternatives(result).items() if verdict_of(other) != verdict]


def affordable(result: Any) -> bool:
    """Whether the table is small enough for a headline to decide it again."""
    if isinstance(result, Result):
        return bool(result.state)
    most = MOST_BACKTEST_ROWS if result.job.name == "backtest" else MOST_ROWS
    groups = result.job.source.groups
    return bool(groups.starts[-1] <= most and len(groups) <= MOST_GROUPS)


def close_call(phrases: list[str]) -> str:
    """The sentence that a headline ends with, and its leading space; or nothing."""
    return f" It is a close call: {listed(phrases, 'or')} would change it." if phrases else ""


def alternatives(result: Any) -> dict[Change, Any]:
    """The job decided again under each change, once for each result. Nothing is saved or written."""
    if result not in _decided:
        _decided[result] = dict(tried(result.spec, _rerun(result)))
    return _decided[result]


def _rerun(result: Any) -> Callable[[Any], Any]:
    """The job under another spec, from what earlier runs had learnt and with what they left in force."""
    if isinstance(result, Result):
        return result.again
    job = result.job
    if job.name == "track" and job.fits is None:
        job = replace(job, fits={})  # a fit knows no costs, so one serves for all
    elif job.name == "backtest":
        job = replace(job, lineup=None)  # it was tuned to the costs

    def rerun(spec: Any) -> Any:
        if result.resumed is not None and spec.written.get("revisions") != job.spec.written.get("revisions"):
            raise StateError("Saved state holds its budget.")
        return decide(replace(job, spec=spec), result.resumed)

    return rerun


def tried(spec: Any, rerun: Callable[[Any], Any]) -> Iterator[tuple[Change, Any]]:
    """An input of 0 is left out, as is a change that the job refuses."""
    for name in _inputs(spec):
        for factor in _FACTORS:
            with suppress(BideError):
                if (value := _scaled(spec, name, factor)) != _scaled(spec, name, 1.0):
                    yield Change(name, factor), rerun(spec.changed(**{name: value}))


def _inputs(spec: Any) -> list[str]:
    if isinstance(spec, Stakes | ChooseSpec):
        names = ["horizon", "lift" if spec.lift else "prior"]
        return names + [name for name in ("ship_cost", "run_cost") if spec.written.get(name)]
    names = ["revisions"] if spec.revisions else ["switch_cost"]
    names += ["over", "under"] if spec.over is not None else ["error_cost"] * (not spec.revisions)
    names += ["shared_cost"] * bool(spec.shared_cost)
    return [name for name in names if name not in dict(spec.named_columns)]


def _scaled(spec: Any, name: str, factor: float) -> Any:
    if name == "prior":
        return factor * spec.prior / (factor * spec.prior + 1 - spec.prior)
    if name == "horizon":
        amount, days = spec.horizon
        return factor * amount if days is None else f"{factor * amount * days}d"
    return re.sub("^[^/@]+", lambda amount: str(factor * parse_number(amount[0])), str(spec.written[name]))
