"""What one browser tab is looking at, and what each action does to that."""

import os
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bide.app.answering import Answer, Desk
from bide.app.controls import options_from
from bide.app.curve import Curve
from bide.app.examples import EXAMPLES
from bide.app.form import Field, fields, offered
from bide.app.groups import Listing
from bide.app.plot import View
from bide.options.spec import TableSpec
from bide.tables import Reading


@dataclass
class Tab:
    """The browser may call the methods in `ACTIONS`. It names examples and choices by number, never files.

    Attributes:
        job: None on the opening screen.
        edition: Counts the forms that have been drawn, so that an edit of an older one is dropped.
        sliders: The scales that the browser has yet to be told.
        guesses: The options that bide suggested, as it wrote them.
        left: Each job's options as they were when the user turned to another.
    """

    ACTIONS = frozenset(
        {"example", "leave", "switch", "settle", "drag", "type", "trace", "adopt"}
        | {"resize", "zoom", "pick", "sort", "turn", "find"}
    )

    desk: Desk = field(default_factory=Desk)
    job: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    answer: Answer | None = None
    edition: int = 0
    sliders: dict[str, Any] = field(default_factory=dict)
    left: dict[str, dict[str, Any]] = field(default_factory=dict)
    guesses: dict[str, Any] = field(default_factory=dict)
    view: View = field(default_factory=View)
    listing: Listing = field(default_factory=Listing)
    curve: Curve | None = None
    _traced: dict[str, Any] | None = None
    _guessed: bool = False

    @property
    def fields(self) -> list[Field]:
        return fields(self.job, self.desk.read.columns, self.options) if self.job else []

    @property
    def solved(self) -> Answer | None:
        return self.answer if self.answer and self.answer.problem is None else None

    @property
    def plotted(self) -> View:
        """The view, which is of the table's top row until another is picked."""
        if self.view.group is None and self.solved:
            return replace(self.view, group=self.solved.first_group)
        return self.view

    @property
    def found(self) -> dict[str, str]:
        """The columns that bide found for itself, by the option that would name them."""
        if self.solved is None or self.job == "plan" or self.options.get("time"):
            return {}
        return {"time": ", ".join(self.solved.result.data.time_names)}

    @property
    def unconfirmed(self) -> list[Field]:
        """The amounts that are still as bide guessed them. No file says what things cost."""
        same = [name for name, guess in self.guesses.items() if self.options.get(name) == guess]
        return [each for each in self.fields if each.name in same and each.control in ("amount", "length")]

    @property
    def curve_due(self) -> bool:
        revises = self.solved is not None and self.job in ("track", "backtest")
        return revises and self._traced != self._but_for_the_cost()

    def open(self, name: str, content: bytes | os.PathLike[str]) -> None:
        self.leave()
        self.desk.open(name, content)
        self._begin("track", {})

    def example(self, number: int) -> None:
        example = EXAMPLES[number]
        self.leave()
        if example.path:
            self.desk.open(example.path.name, example.path)
        self._guessed = True
        self._begin(example.job, dict(example.options))

    def leave(self, _: None = None) -> None:
        self.desk.close()
        self.job = self.answer = None
        self.options, self.left, self.guesses = {}, {}, {}
        self._guessed = False
        self.edition += 1

    def switch(self, job: str) -> None:
        """A track and a backtest ask one question, of now and of the past, so they share options."""
        if self.job:
            self.left[self.job] = self.options
        if {self.job, job} == {"track", "backtest"}:
            return self._begin(job, self.options)
        reading = {
            name: value for name, value in self.options.items() if name in Reading.__dataclass_fields__
        }
        if not self.left.get(job):
            self.guesses |= (suggested := self.desk.suggested(job))
            self.left[job] = suggested | reading
        self._begin(job, self.left[job])

    def settle(self, number: int) -> None:
        """Answer the question that was asked."""
        if self.job and self.answer and number < len(self.answer.choices):
            self._begin(self.job, self.options | self.answer.choices[number].options)

    def drag(self, sent: dict[str, Any]) -> None:
        if self.job and sent["edition"] == self.edition:
            self.options = options_from(self.fields, sent["options"])
            self.answer = self.desk.answer(self.job, self.options)

    def type(self, sent: dict[str, Any]) -> None:
        """As `drag`, but any option may have changed, even how the file is read."""
        columns = self.desk.read.columns
        self.drag(sent)
        if self.job and self.desk.read.columns != columns:
            return self._begin(self.job, self.options)
        typed = [each for each in self.fields if each.name == sent["typed"]]
        self._scale(typed)
        if not any(each.slider for each in typed):
            self.view, self.listing = View(self.view.width), Listing()

    def trace(self, _: None) -> None:
        if self.curve_due:
            self._traced = self._but_for_the_cost()
            self.curve = self.desk.curve(self.options)

    def adopt(self, options: dict[str, Any]) -> None:
        """Take the cost that a point on the curve implies."""
        if self.job:
            self._redraw(self.job, self.options | options)

    def resize(self, width: float) -> None:
        self.view = replace(self.view, width=width)

    def zoom(self, stretch: Any) -> None:
        self.view = replace(self.view, stretch=stretch)

    def pick(self, group: int) -> None:
        self.view = View(self.view.width, group)

    def sort(self, column: str) -> None:
        self.listing = self.listing.sorted_by(column)

    def turn(self, page: int) -> None:
        self.listing = replace(self.listing, page=page)

    def find(self, wanted: str) -> None:
        self.listing = replace(self.listing, wanted=wanted, page=0)

    def _begin(self, job: str, options: dict[str, Any]) -> None:
        """The first time that the file can be read, the job and its options are guessed."""
        if self.desk.name and not self._guessed:
            reading = {name: value for name, value in options.items() if name in TableSpec.options()}
            self.desk.reread(reading)
            if suggestion := self.desk.suggestion:
                job, options = suggestion.job, suggestion.options | reading
                self.guesses = dict(suggestion.options)
                self._guessed = True
        self.view, self.listing = View(self.view.width), Listing()
        self.curve = self._traced = None
        self._redraw(job, options)

    def _redraw(self, job: str, options: dict[str, Any]) -> None:
        known = offered(job)
        self.job = job
        self.options = {name: value for name, value in options.items() if value is not None and name in known}
        self.answer = self.desk.answer(job, self.options)
        if self.answer.problem and job != "plan" and self.desk.read.problem:
            self.answer = replace(self.answer, problem=self.desk.read.problem, choices=self.desk.read.choices)
        self.edition += 1
        self._scale(self.fields)

    def _scale(self, fields: list[Field]) -> None:
        self.sliders |= {each.name: each.slider and asdict(each.slider) for each in fields}

    def _but_for_the_cost(self) -> dict[str, Any]:
        given = self.answer.options if self.answer else {}
        return {name: value for name, value in given.items() if name not in ("switch_cost", "revisions")}
