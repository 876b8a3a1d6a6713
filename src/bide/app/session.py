"""Ties a tab to Shiny: an action comes in, and those parts of the page that it changed go out."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from htmltools import TagChild
from shiny import Inputs, Session, reactive, render

from bide.app.answering import Answer
from bide.app.panels import PANELS
from bide.app.tab import Tab
from bide.app.uploads import Uploads

_FAULT = "bide failed here, through no fault of yours. The terminal where it runs has the details."


def connect(inputs: Inputs, session: Session, file: Path | None, uploads: Uploads) -> None:
    tab = Tab()
    shown = {panel: _output(session, panel.draw.__name__) for panel in PANELS}
    drawn_from: dict[Any, Any] = {}
    session.on_ended(tab.desk.close)

    def redraw() -> None:
        for panel, content in shown.items():
            if drawn_from.get(panel) != (source := (tab.job, panel.follows(tab))):
                content.set(panel.draw(tab))
                drawn_from[panel] = source

    def carry_out(change: Callable[[], Any]) -> None:
        try:
            change()
            redraw()
        except Exception:  # a fault must not leave the last verdict standing beside new inputs
            logging.getLogger("bide").exception("The page could not answer")
            tab.answer = Answer(tab.job or "", {}, problem=_FAULT)
            tab.job = tab.job or "track"
            redraw()
        done = {"sliders": tab.sliders, "wanted": tab.listing.wanted, "curve_due": tab.curve_due}
        tab.sliders = {}
        session.on_flushed(partial(session.send_custom_message, "done", done))

    def start(width: float) -> None:
        tab.resize(width)
        if file:
            tab.open(file.name, file)

    def receive(name: str) -> None:
        tab.open(name, uploads.take(session.id))

    uploads.expect(session.id)
    session.on_ended(lambda: uploads.forget(session.id))
    actions: dict[str, Any] = {name: getattr(tab, name) for name in Tab.ACTIONS} | {
        "start": start,
        "receive": receive,
    }

    @reactive.effect
    @reactive.event(inputs.action)
    def _act() -> None:
        carry_out(partial(actions[inputs.action()["name"]], inputs.action()["value"]))

    _downloads(session, tab)


def _output(session: Session, name: str) -> reactive.Value[TagChild]:
    content: reactive.Value[TagChild] = reactive.Value(None)

    def current() -> TagChild:
        return content()

    current.__name__ = name  # Shiny names an output after its function
    session.output(suspend_when_hidden=False)(render.ui(current))
    return content


def _downloads(session: Session, tab: Tab) -> None:
    def named(ending: str) -> str:
        return f"{'bide' if tab.job == 'plan' else Path(tab.desk.name or '').stem}-{tab.job}{ending}"

    @render.download_link(filename=lambda: named(".csv"), media_type="text/csv")
    def changes() -> Iterator[bytes]:
        yield tab.desk.changes()

    @render.download_link(filename=lambda: named(".html"), media_type="text/html")
    def report() -> Iterator[str]:
        yield tab.desk.report()
