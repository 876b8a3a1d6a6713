"""The one record of a tab, and what each action makes of it. Nothing here takes any time."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from bide.app.dropped import Dropped
from bide.app.examples import EXAMPLES
from bide.app.form import MEASURES, Options, offered, shapes_data
from bide.options.spec import Option
from bide.tables import Reading

ACTIONS = frozenset(
    {"example", "leave", "unjoin", "ask", "edit", "resize", "zoom", "pick", "sort", "turn", "find"}
)
_FILE = "file"


@dataclass(frozen=True)
class View:
    """Which group is picked, what its plot shows, and how the table of groups is sorted and searched.

    Attributes:
        stretch: Of the plot's x axis. With none, the picture chooses.
        column: The place of the one that is sorted by. With none, the order is that of urgency.
    """

    group: int | None = None
    stretch: list[float] | Literal["all"] | None = None
    column: int | None = None
    descending: bool = True
    wanted: str = ""
    page: int = 0


@dataclass(frozen=True)
class Tab:
    """Only what the user has said. Guesses are worked out from it, and never stored.

    Attributes:
        outcomes: A second table, of what happened to the units in the first.
        question: The job, once the user has chosen it or has typed anything for it.
        said: What was typed or chosen, by its `_place`. None stands for "none".
        width: Of the plot, in pixels.
    """

    file: Dropped | None = None
    question: str | None = None
    said: dict[str, Options] = field(default_factory=dict)
    view: View = View()
    width: float = 800
    outcomes: Dropped | None = None

    @property
    def reading(self) -> Options:
        return self.said.get(_FILE, {})

    def typed(self, job: str) -> Options:
        places = {name: self.said.get(_place(job, option), {}) for name, option in offered(job).items()}
        return {name: said[name] for name, said in places.items() if name in said}

    def opened(self, file: Dropped) -> "Tab":
        return Tab(file, width=self.width)

    def join(self, outcomes: Dropped | None) -> Self:
        return replace(self, outcomes=outcomes, view=View())

    def unjoin(self, _: None) -> Self:
        return self.join(None)

    def example(self, number: int) -> "Tab":
        _, paths, job, options, _ = EXAMPLES[number]
        file, outcomes, *_ = *(Dropped(path.name, path) for path in paths), None, None
        tab = Tab(file, width=self.width, outcomes=outcomes)
        return tab.edit({"job": job, "options": options})

    def leave(self, _: None) -> "Tab":
        return Tab(width=self.width)

    def ask(self, job: str) -> Self:
        offered(job)
        return replace(self, question=job, view=View())

    def edit(self, sent: dict[str, Any]) -> Self:
        """An emptied box goes back to bide's guess. A measure takes the place of any other."""
        job, said, tab = sent["job"], dict(self.said), self
        for name, value in sent["options"].items():
            place = _place(job, option := offered(job)[name])
            gone = MEASURES if name in MEASURES and value else (name,)
            said[place] = {other: x for other, x in said.get(place, {}).items() if other not in gone}
            said[place] |= {} if value == "" else {name: value}
            tab = tab if place == _FILE else replace(tab, question=job)
            tab = replace(tab, view=View()) if shapes_data(option) else tab
        return replace(tab, said=said)

    def resize(self, width: float) -> Self:
        return replace(self, width=width)

    def zoom(self, stretch: Any) -> Self:
        return self._viewing(stretch=stretch)

    def pick(self, group: int | None) -> Self:
        return self._viewing(group=group, stretch=None)

    def sort(self, column: int) -> Self:
        """Clicks go round: largest first, smallest first, and back to the most urgent first."""
        again = column == self.view.column
        return self._viewing(
            column=None if again and not self.view.descending else column, descending=not again, page=0
        )

    def turn(self, page: int) -> Self:
        return self._viewing(page=page)

    def find(self, wanted: str) -> Self:
        return self._viewing(wanted=wanted, page=0)

    def _viewing(self, **changes: Any) -> Self:
        return replace(self, view=replace(self.view, **changes))


def _place(job: str, option: Option[Any, Any]) -> str:
    """Where what is typed is kept. Questions about the same rows share it, as far as it means the same."""
    if option.name in (*Reading.__dataclass_fields__, "where", "time", "blank"):
        return _FILE
    if job in ("stop", "choose") and shapes_data(option):
        return "experiment"
    return "track" if job == "backtest" else job
