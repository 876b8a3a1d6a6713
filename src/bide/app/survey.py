"""What a table's columns seem to be for, by their names and their cells."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import DataError
from bide._text import folded, words_of
from bide.prepare.arms import MOST_ARMS, likely_controls
from bide.prepare.shape import wide_by_time
from bide.prepare.stacked import EXPERIMENT, KEY, is_label
from bide.tables import Table
from bide.tables.guess import guess_time, id_columns, is_numeric, names_a_time, not_an_amount

# These bound the work, whatever the table's size.
_COLUMNS = 60
_ROWS = 5000


def _naming(words: str) -> re.Pattern[str]:
    """Any of the words, or its plural, as a whole word of a name in lower case."""
    return re.compile(rf"(?<![a-z])(?:{words.replace(' ', '|')})s?(?![a-z])")


AMOUNT = _naming("unit sale sold demand quantity qty revenue spend amount total value order count cnt profit")
# In English, and the commonest in German, French and Spanish.
_ARM = _naming(
    "arm variant variation version treatment bucket condition headline creative ad banner subject variante"
)
_PERHAPS_ARM = _naming("group cohort cell gruppe groupe grupo")
_CONTROL = _naming("control ctrl baseline original holdout placebo kontrolle contrôle témoin")
_ELAPSED = _naming("time day week hour period")
_TRIALS = _naming(
    "trial visitor user impression sent send recipient exposure lead deal attempt n "
    "besucher nutzer visiteur utilisateur visitante usuario"
)
_VISITS = _naming("session visit view pageview click")
_SUCCESSES = _naming(
    "success successe conversion conv converted order purchase signup click clicked open "
    "retained retention won win bestellungen käufe klick commande achat clic pedido compra conversione"
)
_SUMMARY = {
    "mean": _naming("mean avg average m"),
    "count": _naming("count n size user"),
    "variance": _naming("variance var v"),
}
# Words that tell an arm's column from its fellow's, the control's first.
_SIDES = [
    *(("control", other) for other in ("treatment", "variant", "test", "experiment", "treated")),
    *[("ctrl", "test"), ("ctrl", "treat"), ("old", "new"), ("c", "t"), ("a", "b")],
]


@dataclass(frozen=True, eq=False)
class Survey:
    """Each guess is made when it is first asked for. A dictionary holds options."""

    table: Table

    @cached_property
    def names(self) -> list[str]:
        return [name for name, count in Counter(self.table.names).items() if count == 1][:_COLUMNS]

    @cached_property
    def time(self) -> list[str]:
        """Of several columns of times, the first."""
        try:
            return guess_time(self.table, ())
        except DataError as error:
            return [choice.options["time"] for choice in error.choices[:1]]

    @cached_property
    def timing(self) -> dict[str, Any]:
        """A time such as days_since_start. The job finds any other itself, or asks."""
        if self.time:
            return {}
        for name in self.numbers:
            if _ELAPSED.search(words_of(name)) and re.search("since|elapsed", name.lower()):
                return {"time": name}
        return {}

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """The first rows of each column that may be a measure, rather than a time or a key."""
        table, found = self.table, {}
        taken = {*self.time, *id_columns(table)}
        for name in self.names:
            if name in taken or KEY.fullmatch(folded(name)) or (self.time and names_a_time(table, name)):
                continue
            head = table.head(name, _ROWS)
            if is_numeric(head.drop_nulls()[:100]) and not (self.time and not_an_amount(table, name)):
                found[name] = _roughly(table, name, head)
        return found

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The columns that could name arms, with their values."""
        table, found = self.table, {}
        for name in self.names:
            named = _ARM.search(words_of(name)) or _PERHAPS_ARM.search(words_of(name))
            if name in self.time or not (named or is_label(table, name)):
                continue
            with suppress(DataError):
                values = table.text(name).drop_nulls().unique()
                if 1 < len(values) <= MOST_ARMS or (len(values) > 1 and named and self.tests):
                    found[name] = values.cast(pl.String).sort().to_list()
        return found

    @cached_property
    def tests(self) -> list[str]:
        """The keys of a table that holds many experiments. Beside paired columns, a variant is one."""
        keys = [name for name in self.names if EXPERIMENT.fullmatch(folded(name))]
        keys = [name for name in keys if self.table.cells(name).n_unique() > 1]
        if self.paired:
            used = {name for names in self.paired.values() for name in names}
            return [
                name
                for name in self.names
                if name in keys or (name not in used and _ARM.search(words_of(name)))
            ]
        others = [name for name in self.names if name not in keys and _ARM.search(words_of(name))]
        return keys if others or any(_PERHAPS_ARM.search(words_of(name)) for name in self.names) else []

    @cached_property
    def arm(self) -> str | None:
        """By its name or its values; or else the one label of rows that are no series."""
        labels = {name: values for name, values in self.labels.items() if name not in self.tests}
        lettered = [name for name, values in labels.items() if likely_controls(values)]
        plain = [name for name in labels if not KEY.fullmatch(folded(name))]
        rates = "successes" in self.outcome
        found = [
            *(name for name in labels if _CONTROL.search(" ".join(labels[name]).lower())),
            *(name for name in labels if _ARM.search(words_of(name))),
            *(name for name in lettered if _PERHAPS_ARM.search(words_of(name)) or (rates and name in plain)),
            *(
                name
                for name in plain
                if (rates and not self.time) or (rates and _PERHAPS_ARM.search(words_of(name)))
            ),
        ]
        return found[0] if found else None

    @property
    def controlled(self) -> bool:
        """Whether the arms seem to be a control and its variants."""
        values = self.labels[str(self.arm)]
        return len(values) == 2 or bool(likely_controls(values) or _CONTROL.search(" ".join(values).lower()))

    @cached_property
    def paired(self) -> dict[str, list[str]]:
        """The outcome, where each arm has columns of its own."""
        by_words = {tuple(words_of(name).split()): name for name in self.numbers}
        for old, new in _SIDES:
            fellows = {
                name: by_words[fellow]
                for words, name in by_words.items()
                if old in words
                and (fellow := tuple(new if word == old else word for word in words)) in by_words
            }
            outcome = _outcome({name: self.numbers[name] for name in fellows})
            # Two series may well be called a and b, so letters need more: a size that goes with each.
            if len(outcome) > (len(old) == 1):
                return {option: [name, fellows[name]] for option, name in outcome.items()}
        return {}

    @cached_property
    def outcome(self) -> dict[str, str]:
        """What an experiment with a row for each arm measures."""
        spare = [name for name in self.numbers if not (name in self.labels and _is_arm(name))]
        return _outcome({name: self.numbers[name] for name in spare if name not in self.timing.values()})

    @cached_property
    def tracked(self) -> dict[str, Any]:
        """The columns of series."""
        spare = {name: x for name, x in self.numbers.items() if name not in self.timing.values()}
        return {} if wide_by_time(None, self.table) else self.timing | _value(spare)

    @cached_property
    def tested(self) -> dict[str, Any]:
        """The columns of an experiment."""
        measure: dict[str, Any] = {**self.outcome, "arm": self.arm}
        columns = {**self.timing, **(self.paired or measure), "by": self.tests}
        return {option: names for option, names in columns.items() if names}

    def joined(self, outcomes: Table) -> dict[str, Any]:
        """The columns of an experiment whose outcomes are in a second table."""
        theirs, events = set(map(folded, outcomes.names)), Survey(outcomes)
        shared = [name for name in (*id_columns(self.table), *self.names) if folded(name) in theirs]
        amounts = {name: x for name, x in events.numbers.items() if name not in shared[:1]}
        columns = {"arm": self.arm, "by": self.tests, "unit": next(iter(shared), None)}
        return {name: x for name, x in columns.items() if x} | (
            _value(amounts) or {"counts": PurePath(outcomes.source).stem}
        )

    @cached_property
    def decimal(self) -> str | None:
        """The mark that the table's numbers have, if they show it."""
        return self.table.reading.decimal or (self.table.learnt.get("decimal") if self.numbers else None)


def _is_arm(name: str) -> bool:
    return bool(_ARM.fullmatch(words_of(name)) or _PERHAPS_ARM.search(words_of(name)))


def _roughly(table: Table, name: str, head: pl.Series) -> Floats:
    """The numbers in a column's first rows. A column that raises a question counts as unknown."""
    reading = replace(table.reading, missing=table.reading.missing or ())
    try:
        return replace(table, fetch=lambda _: head, kept=None, reading=reading).numbers(name)
    except DataError:
        return np.full(len(head), np.nan)


def _outcome(numbers: dict[str, Floats]) -> dict[str, str]:
    """A summary; successes out of trials; a yes or no for each user; or a value, perhaps over trials."""

    def named(pattern: re.Pattern[str]) -> list[str]:
        return [name for name in numbers if pattern.search(words_of(name))]

    summary = {option: names[0] for option, pattern in _SUMMARY.items() if (names := named(pattern))}
    if len(set(summary.values())) == len(_SUMMARY):
        return summary
    whole = [name for name, x in numbers.items() if not ((x < 0) | (x % 1 > 0)).any()]
    binary = [
        name for name in whole if np.isin(numbers[name], (0, 1)).any() and not (numbers[name] > 1).any()
    ]
    wins = named(_SUCCESSES)
    won = [name for name in binary if name in wins]
    # Beside a yes or no, visits are one user's own, and not what it is out of.
    sizes = named(_TRIALS) + ([] if won else named(_VISITS))
    for trials in (name for name in sizes if name in whole and name not in binary):
        others = {name: x for name, x in numbers.items() if name != trials}
        within = [name for name in others if name in whole and not (others[name] > numbers[trials]).any()]
        alone = len(others) == 1 and not named(AMOUNT) and trials not in wins
        if found := [name for name in within if name in wins or alone]:
            return {"successes": found[0], "trials": trials}
        if others and not binary and trials not in wins:
            return _value(others) | {"trials": trials}
    if won or (binary and len(binary) == len(numbers)):
        return {"successes": (won or binary)[0]}
    return _value(numbers)


def _value(numbers: dict[str, Floats]) -> dict[str, str]:
    """The first that is named as an amount, or else the first that is neither a counter nor a code."""

    def unlikely(name: str) -> tuple[bool, bool, bool]:
        x = numbers[name]
        counter = len(x) > 2 and bool((np.diff(x) == 1).all())
        return counter, not AMOUNT.search(words_of(name)), len(np.unique(x)) ** 2 < len(x) / 2

    return {"value": min(numbers, key=unlikely)} if numbers else {}
