"""The same job with one input halved and doubled, to show how much the verdict leans on it."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import product, starmap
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
    others = alternatives(result, verdicts_only=True).items() if affordable(result) else ()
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


def alternatives(result: Any, verdicts_only: bool = False) -> dict[Change, Any]:
    """The job decided again under each change, once for each result. Nothing is saved or written.

    Where two costs are all there is, only their ratio bears on the verdict, so one's changes serve for both.
    """
    spec, done, found = result.spec, _decided.setdefault(result, {}), {}
    names = _inputs(spec)
    by_ratio = verdicts_only and names == ["switch_cost", "error_cost"] and not spec.move_cost
    for change in starmap(Change, product(names, _FACTORS)):
        like = Change(names[0], 1 / change.factor) if by_ratio and change.option != names[0] else change
        if like not in done:
            done[like] = tried(spec, like, result.again)
        found[change] = done[like]
    return {change: other for change, other in found.items() if other is not None}


def tried(spec: Any, change: Change, rerun: Callable[[Any], Any]) -> Any:
    """None for an input of 0, or a change that the job refuses."""
    with suppress(BideError):
        if (value := _scaled(spec, *change)) != _scaled(spec, change.option, 1.0):
            return rerun(spec.changed(**{change.option: value}))
    return None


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
