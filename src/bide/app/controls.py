"""A job's fields as form controls, and what comes back from those as options."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from htmltools import Tag, TagList, tags

from bide._text import printable
from bide.app.form import Field, Options
from bide.options.spec import flag_of

JOBS = {
    "track": "Hold a number, or revise it?",
    "backtest": "What would bide have saved?",
    "stop": "Is this test finished?",
    "choose": "Which option gets the traffic?",
    "plan": "How long will a test take?",
}
_SWITCHED = {"yes": True, "no": False}
_UNSET = "Leave it to bide"
# Asides about what only the command has.
_ELSEWHERE = re.compile(r',? or use --state| \(\w+ in --json\)|: see "\w+" in --json')


def form(job: str, fields: Sequence[Field], options: Options, edition: int, found: Options) -> Tag:
    jobs = [tags.option(ask, value=name, selected=name == job) for name, ask in JOBS.items()]
    question = tags.label(tags.b("Your question"), for_="job"), tags.select(jobs, id="job")
    groups = [list(members) for _, members in groupby(fields, lambda field: field.group)]
    return tags.form(
        tags.a("Skip to the verdict", href="#headline", class_="unseen skip"),
        tags.div(question, class_="field"),
        [_group(members, options, found) for members in groups],
        id="options",
        class_="stack",
        autocomplete="off",
        data_edition=str(edition),
    )


def options_from(fields: Sequence[Field], sent: Options) -> dict[str, Any]:
    """Whatever is not a field is dropped."""
    given = [(field, sent[field.name]) for field in fields if sent.get(field.name)]
    return {field.name: _SWITCHED[text] if field.control == "switch" else text for field, text in given}


def _group(fields: list[Field], options: Options, found: Options) -> Tag:
    controls = tags.div(
        [_field(field, options.get(field.name), found.get(field.name)) for field in fields], class_="stack"
    )
    if fields[0].common:
        return tags.fieldset(tags.legend(fields[0].group), controls)
    used = any(options.get(field.name) is not None for field in fields)
    return tags.details(tags.summary(fields[0].group), controls, open=used)


def _field(field: Field, given: Any, found: str | None) -> Tag:
    blank = f"{printable(found)} (found by bide)" if found else _UNSET
    label = tags.label(
        field.ask,
        for_=f"option-{field.name}",
        id=f"ask-{field.name}",
        title=f"{flag_of(field.name)}: {field.help}",
    )
    named = {"id": f"option-{field.name}", "data-option": field.name}
    values = [] if given is None else [*map(str, given)] if isinstance(given, list | tuple) else [str(given)]
    control: Tag | TagList
    if field.control == "switch":
        chosen = [word for word, value in _SWITCHED.items() if value is given]
        control = _select(
            named, list(_SWITCHED) if field.choices else ["yes"], chosen, blank if field.choices else "no"
        )
    elif field.control == "columns":
        control = _picker(named, field, values, blank)
    elif field.control in ("column", "choice"):
        control = _select(named, field.choices, [",".join(values)] if values else [], blank)
    else:
        control = _typed(named, field, ",".join(values))
    return tags.div(label, control, class_="field")


def _select(named: dict[str, str], choices: Sequence[str], chosen: list[str], blank: str) -> Tag:
    words = [
        tags.option(printable(choice), value=choice, selected=choice in chosen)
        for choice in dict.fromkeys([*choices, *chosen])
    ]
    return tags.select({**named}, tags.option(blank, value=""), words)


def _picker(named: dict[str, str], field: Field, chosen: list[str], blank: str) -> Tag:
    """Those that are chosen come first, to keep their order: a control's column is before its variants'."""
    boxes = [
        tags.label(
            tags.input(type="checkbox", value=name, checked=name in chosen), printable(name), class_="tick"
        )
        for name in dict.fromkeys([*chosen, *field.choices])
    ]
    summary = tags.summary(
        printable(", ".join(chosen)) or blank, data_blank=blank, aria_describedby=f"ask-{field.name}"
    )
    return tags.details({**named}, summary, tags.div(boxes, class_="stack"), class_="picker")


def _typed(named: dict[str, str], field: Field, text: str) -> TagList:
    """The slider appears once there is an amount to give it a scale."""
    hint = "" if field.default in (None, ()) else str(field.default)
    slider = tags.input(
        type="range", id=f"slider-{field.name}", aria_labelledby=f"ask-{field.name}", hidden=True
    )
    cost, _, error = text.partition("@") if field.example == "COST@ERROR" else (text, "", "")
    box = tags.input({**named}, type="text", value=cost, placeholder=hint, spellcheck="false")
    parts = TagList(tags.div(slider, box, class_="amount"))
    if field.example == "COST@ERROR":
        size = tags.input(
            type="text", value=error, placeholder="1", id=f"at-{field.name}", data_part_of=field.name
        )
        parts.append(tags.label(tags.span("when it is off by"), size, class_="amount"))
    return parts


def linked(message: str, fields: Sequence[Field]) -> TagList:
    """A message names flags. Each that the form has becomes its control's words, and a way to get there."""
    known = {flag_of(field.name): field for field in fields}
    text = _ELSEWHERE.sub("", "\n".join(map(printable, message.split("\n"))))
    parts = re.split(r"(?<![\w-])(--[a-z]+(?:-[a-z]+)*)", text)
    return TagList(*[link(known[part], f"“{known[part].ask}”") if part in known else part for part in parts])


def link(field: Field, text: str) -> Tag:
    return tags.button(text, type="button", data_visit=field.name, class_="flag")
