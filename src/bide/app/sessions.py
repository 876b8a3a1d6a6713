"""Ties tabs to the browser. An action changes the record at once, and a thread works out its screen."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from bide._errors import BideError
from bide._threads import unless
from bide.app.answering import Answerer
from bide.app.curve import Curve
from bide.app.dropped import Dropped
from bide.app.screen import screen
from bide.app.tab import ACTIONS, Tab
from bide.options.mentions import mentions, spelt
from bide.options.spec import TableSpec
from bide.tables import Reading

R = TypeVar("R")
GRACE = 600.0  # seconds for which a tab that has gone may come back, as after a reload or a look elsewhere
_PAUSE = 0.3  # seconds without an edit before the curve is traced, since that takes many runs
_FAULT = "bide failed here, through no fault of yours. The terminal where it runs has the details."
_LOST = "This page has lost touch with bide. Reload it."


class Session:
    """One tab. Its screens are worked out one at a time, and a newer action cancels those before it."""

    def __init__(self, tab: Tab) -> None:
        self.tab, self.answerer = tab, Answerer()
        self.socket: WebSocket | None = None
        self._curve: Curve | None = None
        self._stale, self._turn, self._tasks = threading.Event(), asyncio.Lock(), set[asyncio.Task[None]]()

    def move_on(self, tab: Tab) -> None:
        self._stale.set()
        self._stale = threading.Event()
        if tab.file is not self.tab.file:
            self.answerer, self._curve = Answerer(), None
        for file in {self.tab.file, self.tab.outcomes} - {tab.file, tab.outcomes}:
            if file:
                file.close()
        self.tab = tab

    def act(self, number: int, name: str, value: Any) -> None:
        self.move_on(getattr(self.tab, name)(value) if name in ACTIONS else self.tab)
        self._tasks.add(task := asyncio.create_task(self._show(number, self.tab, self.answerer, self._stale)))
        task.add_done_callback(self._tasks.discard)

    async def _show(self, number: int, tab: Tab, answerer: Answerer, stale: threading.Event) -> None:
        async def working(work: Callable[..., R], *given: Any) -> R:
            return await run_in_threadpool(unless, stale, partial(work, *given))

        async def send(**reply: str) -> None:
            with suppress(WebSocketDisconnect, RuntimeError):  # it has just closed
                if self.socket and not stale.is_set():
                    await self.socket.send_json({"number": number, **reply})

        async def draw(traced: bool) -> None:
            async with self._turn:
                if not stale.is_set():
                    await send(html=await working(screen, answerer, tab, self._curve, traced))

        try:
            await draw(False)
            await asyncio.sleep(_PAUSE)
            if (
                tab.file
                and not stale.is_set()
                and (curve := await working(answerer.curve, answerer.answer(tab)))
            ):
                with suppress(BideError):
                    await working(curve.trace)
                self._curve = curve
                await draw(True)
        except CancelledError:
            pass
        except Exception:  # a fault must not leave the last verdict standing beside new inputs
            if not stale.is_set():
                logging.getLogger("bide").exception("The page could not answer")
            await send(fault=_FAULT)


class Sessions:
    """By the id of each tab, which is a secret that only that tab knows."""

    def __init__(self, file: Path | None) -> None:
        self._file, self._open = file, dict[str, Session]()

    @asynccontextmanager
    async def lifespan(self, _: Any) -> AsyncIterator[None]:
        yield
        for session in self._open.values():
            session.move_on(Tab())

    async def connect(self, socket: WebSocket) -> None:
        """The newest socket has the tab, as when a copy of it is opened."""
        key, file = socket.path_params["tab"], self._file
        if key not in self._open:
            self._open[key] = Session(
                Tab(await run_in_threadpool(Dropped, file.name, file) if file else None)
            )
        session = self._open[key]
        await socket.accept()
        earlier, session.socket = session.socket, socket
        with suppress(RuntimeError, WebSocketDisconnect):
            if earlier:
                await earlier.close()
        try:
            async for action in socket.iter_json():
                session.act(*action)
        finally:
            asyncio.get_running_loop().call_later(GRACE, self._forget, key, socket)

    def _forget(self, key: str, socket: WebSocket) -> None:
        if key in self._open and self._open[key].socket is socket:
            self._open.pop(key).move_on(Tab())

    async def upload(self, request: Request) -> Response:
        """Only bytes arrive, never a path. The guard has already refused a body that is too large."""
        if (session := self._open.get(request.path_params["tab"])) is None:
            return PlainTextResponse(_LOST, 404)
        try:
            file = await run_in_threadpool(_usable, request.query_params["name"], await request.body())
        except BideError as error:
            return PlainTextResponse(spelt(mentions(str(error), TableSpec), "words"))
        session.move_on(
            (session.tab.join if "outcomes" in request.query_params else session.tab.opened)(file)
        )
        return Response(status_code=204)

    async def download(self, request: Request) -> Response:
        """Of the record as it is now, whatever the screen has reached."""
        session = self._open.get(request.path_params["tab"])
        if (
            session is None
            or not (answer := await run_in_threadpool(session.answerer.answer, tab := session.tab)).verdict
        ):
            return PlainTextResponse("There is no answer yet.", 404)
        as_page = request.path_params["kind"] == "report"
        content = await run_in_threadpool(partial(session.answerer.report, tab) if as_page else answer.table)
        stem = Path(tab.file.name).stem if tab.file and answer.job != "plan" else "bide"
        name = quote(f"{stem}-{answer.job}.{'html' if as_page else 'csv'}")
        return Response(content, headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"})


def _usable(name: str, content: bytes) -> Dropped:
    """A file is refused, and the last one kept, if no answer or setting could make it readable."""
    file = Dropped(name, content)
    try:
        file.table(Reading())
    except BideError as error:
        if not error.choices and len(mentions(str(error), TableSpec)) == 1:
            file.close()
            raise type(error)(file.without_folder(str(error))) from None
    return file
