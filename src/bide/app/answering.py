"""From the record of a tab to its answer, free of any web framework."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from bide._errors import BideError, Choice, DataError
from bide.app import recipes
from bide.app.curve import Curve
from bide.app.dropped import Dropped
from bide.app.form import AMOUNTS, SPECS, Options, offered, written
from bide.app.guessing import JOBS, bearing, fresh, guesses, likeliest
from bide.app.survey import Survey
from bide.app.tab import Tab
from bide.engine.run import BLOCK_ROWS
from bide.jobs.plan.job import plan_for
from bide.options.amounts import is_percentage, names_a_column
from bide.options.mentions import Mention
from bide.options.spec import TableSpec
from bide.prepare.groups import name_of
from bide.prepare.source import reading_of
from bide.tables.files import ARM
from bide.tables.writing import write_delimited
from bide.views import verdict_of
from bide.views.html import report
from bide.views.verdict import Verdict

R = TypeVar("R")
# Preparing a table asks whether these are given, and whether they name a column or a percentage.
_COSTS = ("switch_cost", "error_cost", "over", "under", "move_cost", "shared_cost")
# Of these it asks only whether they are given.
_STAKES = ("revisions", "horizon", "lift", "prior", "worth", "ship_cost", "run_cost")


@dataclass(eq=False)
class Answer:
    """As far as a tab's question got: to a `result` and its `verdict`, or to a `problem`.

    Attributes:
        stacked: Whether the file's sheets are the arms.
        options: Those typed and those guessed, as the command would be given them.
        choices: The answers that would settle the problem, or a warning.
    """

    job: str
    file: Dropped | None
    outcomes: Dropped | None = None
    survey: Survey | None = None
    stacked: bool = False
    typed: Options = field(default_factory=dict)
    guesses: Options = field(default_factory=dict)
    options: Options = field(default_factory=dict)
    result: Any = None
    verdict: Verdict | None = None
    problem: str = ""
    choices: tuple[Choice, ...] = ()

    @property
    def unconfirmed(self) -> list[Mention]:
        """The amounts that are bide's guesses. No file says what things cost."""
        guessed = (
            option for name, option in offered(self.job).items() if name in self.guesses.keys() - self.typed
        )
        return [
            Mention(x.name, x.ask, _amount(self.guesses[x.name]))
            for x in guessed
            if x.kind.metavar in AMOUNTS
        ]

    def recipe(self, way: Callable[[str, str | None, Options], str]) -> str:
        """The command or the call that gives the same answer."""
        options = {name: x for name, x in self.options.items() if not (self.stacked and name == "arm")}
        options |= {"outcomes": self.outcomes.name} if self.outcomes else {}
        return way(self.job, self.file.name if self.file and self.job != "plan" else None, options)

    def table(self) -> bytes:
        """As CSV: the changes for track, what --out writes for other jobs, and a plan's figures."""
        result, file = self.result, io.BytesIO()
        if self.job in ("plan", "track"):
            write_delimited(result.summary if self.job == "plan" else result.job.changes(result), file)
        else:
            write_delimited(result.job.decide(result.spec, result.data).rows()[0], file)
        return file.getvalue()


class Answerer:
    """It keeps the last outcome of each step, so that a change of cost neither reads nor fits again."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Any, Any]] = {}

    def recall(self, step: str, inputs: Any, work: Callable[[], R]) -> R:
        if (last := self._last.get(step)) is None or last[0] != inputs:
            last = self._last[step] = inputs, work()
        return last[1]

    def answer(self, tab: Tab) -> Answer:
        """Bad input is never raised: it is the answer's `problem`."""
        return self.recall(
            "answer", (tab.file, tab.outcomes, tab.question, tab.said), lambda: self._answer(tab)
        )

    def verdict(self, tab: Tab) -> Verdict | None:
        """Of the group that is picked, if that is decided apart from the others; or else of them all."""
        answer, group = self.answer(tab), tab.view.group
        if answer.verdict is None or group is None or answer.result.data.bounds[-2] == 0:
            return answer.verdict
        return self.recall("group", (answer, group), lambda: _of_group(answer, group))

    def report(self, tab: Tab) -> str:
        verdict = self.verdict(tab)
        assert verdict
        return report(verdict, self.answer(tab).recipe(recipes.command))

    def curve(self, answer: Answer) -> Curve | None:
        """For a track or a backtest, whatever its switch cost. It has no points until it is traced."""
        options = {name: x for name, x in answer.options.items() if name not in ("revisions", "current")}
        options["switch_cost"] = "0"
        with suppress(BideError):
            if answer.result and answer.job in ("track", "backtest"):
                loaded = self._loaded("curve's data", replace(answer, job="track", options=options))
                return self.recall("curve", (loaded[1], options), lambda: Curve(*loaded))
        return None

    def _answer(self, tab: Tab) -> Answer:
        answer = Answer(tab.question or "track", tab.file)
        try:
            self._work_out(answer, tab)
        except BideError as error:
            answer.problem = str(error)
            for file in filter(None, [tab.file, tab.outcomes]):
                answer.problem = file.without_folder(answer.problem)
            answer.result, answer.choices = None, error.choices
        except MemoryError:
            self._last.clear()
            answer.problem = "This needs more memory than there is. Use fewer rows."
        return answer

    def _work_out(self, answer: Answer, tab: Tab) -> None:
        answer.typed = tab.typed(answer.job)
        if answer.job != "plan":
            survey = answer.survey = self._survey(answer, tab)
            answer.job = tab.question or ("stop" if tab.outcomes else likeliest(survey))
        job, typed = answer.job, tab.typed(answer.job)
        said = bearing(job, typed) | ({"arm": ARM} if answer.stacked else {})
        if tab.outcomes and job in ("stop", "choose"):
            answer.outcomes = said["outcomes"] = tab.outcomes
        answer.typed = typed
        answer.guesses = self.recall(
            "guesses", (answer.survey, job, said), lambda: guesses(answer.survey, job, said)
        )
        answer.options = written(job, typed, answer.guesses, answer.survey.decimal if answer.survey else None)
        if answer.outcomes is None:
            answer.options.pop("window", None)  # it is kept for when there are outcomes again
        if job == "plan":
            answer.result = plan_for(SPECS[job](**answer.options))
        else:
            spec, data = self._loaded("data", answer)
            # A large table's detail is left until a group is drawn, if that can be decided by itself.
            detail = data.starts[-1] <= BLOCK_ROWS or bool(JOBS[job].settles_on(spec, data))
            answer.result = JOBS[job].decide(spec, data, None, detail).answered()
            answer.choices = answer.result.choices
        answer.verdict = replace(verdict_of(answer.result), guesses=answer.unconfirmed)

    def _survey(self, answer: Answer, tab: Tab) -> Survey:
        if (file := tab.file) is None:
            raise DataError("There is no file yet. Drop one in, or pick an example.")
        reading = reading_of(TableSpec(**written("track", tab.reading, {})))
        answer.stacked = answer.job == "stop" and len(file.sheets) > 1 and reading.sheet not in file.sheets
        table = file.table(reading, answer.stacked)
        return self.recall("survey", table, lambda: Survey(fresh(table)))

    def _loaded(self, step: str, answer: Answer) -> tuple[Any, Any]:
        """The pinned spec and the prepared table."""
        job, options, file = JOBS[answer.job], answer.options, answer.file
        spec = SPECS[answer.job](**options)

        def prepared() -> tuple[Any, Any]:
            assert file
            pinned, data = job.prepare(spec, fresh(file.table(reading_of(spec), answer.stacked)), None)
            (data,) = job.share(pinned, [data])
            return pinned, replace(data, fits={}) if answer.job == "track" else data

        pinned, data = self.recall(
            step, (answer.survey, answer.outcomes, answer.job, _outline(options)), prepared
        )
        return pinned.changed(
            **{name: options[name] for name in (*_COSTS, *_STAKES) if name in options}
        ), data


def _of_group(answer: Answer, group: int) -> Verdict:
    part = answer.result.only(group)
    subject = name_of(part.keys[:, : len(part.spec.by) or None], 0)
    return replace(verdict_of(part), guesses=answer.unconfirmed, subject=subject)


def _amount(guess: str) -> str:
    return guess.replace("@", " when off by ")


def _outline(options: Options) -> Options:
    """The options, without the sizes of those whose size does not matter until it is time to decide."""
    outline = options | {name: True for name in _STAKES if name in options}
    for name in options.keys() & _COSTS:
        parts = options[name].split("@")
        if not any(map(names_a_column, parts)):
            outline[name] = is_percentage(parts[-1])
    return outline
