"""The same job with one input halved and doubled, to show how much the verdict leans on it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from bide._errors import BideError
from bide._text import listed
from bide.tables.quantities import parse_number

# Past these, deciding again would slow the command, so a headline does not try it. A backtest tunes every
# rival again, which takes far longer a row.
_MOST_ROWS = {"track": 50_000, "backtest": 2_000}
_MOST_GROUPS = 2_000  # with saved state a group may bring one row, and still take as long as a short series

_FACTORS = {0.5: ("halved", "halving"), 2.0: ("doubled", "doubling")}
_TITLES = {
    "prior": "prior odds",
    "revisions": "budget",
    "lift": "usual difference",
    "switch_cost": "cost of a revision",
    "error_cost": "cost of an error",
    "over": "cost of too much",
    "under": "cost of too little",
    "ship_cost": "cost to adopt",
    "run_cost": "cost to run",
}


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


def close_call(result: Any, verdict_of: Callable[[Any], object], what: str = "it") -> str:
    """A sentence on the changes that give another verdict, with its leading space. Large tables get none."""
    others = alternatives(result).items() if affordable(result) else ()
    phrases = [change.phrase for change, other in others if verdict_of(other) != verdict_of(result)]
    return f" It is a close call: {listed(phrases, 'or')} would change {what}." if phrases else ""


def sensitivity(result: Any, view: Any) -> list[tuple[str, str]]:
    """The view's brief verdict as things stand, and under each change."""
    if not hasattr(view, "brief") or not (others := alternatives(result)):
        return []
    changed = ((change.title, view.brief(other)) for change, other in others.items())
    return [("As above", view.brief(result)), *changed]


def affordable(result: Any) -> bool:
    """Whether the table is small enough for a headline to decide it again."""
    if result.name == "plan":  # a test that costs nothing is always worth it
        return bool(result.spec.ship_cost or result.spec.run_cost or not result.spec.lift)
    if result.name not in _MOST_ROWS:
        return bool(result.state)
    return bool(result.data.starts[-1] <= _MOST_ROWS[result.name] and result.data.groups <= _MOST_GROUPS)


def alternatives(result: Any) -> dict[Change, Any]:
    """The job decided again under each change, once for each result. Nothing is saved or written."""
    if result not in _decided:
        _decided[result] = dict(tried(result.spec, result.again))
    return _decided[result]


def tried(spec: Any, rerun: Callable[[Any], Any]) -> Iterator[tuple[Change, Any]]:
    """An input of 0 is left out, as is a change that the job refuses."""
    for name in _inputs(spec):
        for factor in _FACTORS:
            with suppress(BideError):
                if (value := _scaled(spec, name, factor)) != _scaled(spec, name, 1.0):
                    yield Change(name, factor), rerun(spec.changed(**{name: value}))


def _inputs(spec: Any) -> list[str]:
    if "horizon" in spec.written:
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
