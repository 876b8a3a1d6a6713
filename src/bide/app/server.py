"""The page's server, on this machine's loopback address alone."""

import os
import signal
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from bide._errors import BideError
from bide.app.guard import TOO_LARGE, UPLOAD_LIMIT, OwnRequests
from bide.app.screen import PAGES
from bide.app.sessions import Sessions

_LOOPBACK = "127.0.0.1"


def application(file: Path | None) -> OwnRequests:
    """Every tab starts with `file`, if there is one."""

    def shell(_: Request) -> HTMLResponse:
        return HTMLResponse(PAGES.get_template("shell.html").render(limit=UPLOAD_LIMIT, refusal=TOO_LARGE))

    sessions = Sessions(file)
    routes = [
        Route("/", shell),
        Route("/upload/{tab}", sessions.upload, methods=["POST"]),
        Route("/download/{tab}/{kind}", sessions.download),
        WebSocketRoute("/socket/{tab}", sessions.connect),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
    return OwnRequests(Starlette(routes=routes, lifespan=sessions.lifespan))


def listen(port: int | None) -> socket.socket:
    """With no port, the system picks a free one."""
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
        raise BideError(
            f"Port {port} cannot be used: {reason.lower().rstrip('.')}. Give another with --port, or "
            "leave that out for any that is free."
        ) from None


def server_for(file: Path | None) -> uvicorn.Server:
    # A first answer may compile for longer than a ping would wait, and a closed tab closes its socket anyway.
    config = uvicorn.Config(
        application(file),
        log_level="warning",
        proxy_headers=False,
        ws_ping_interval=None,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def run(file: str | os.PathLike[str] | None, port: int | None, browser: bool) -> None:
    path = None if file is None else Path(file)
    if path and not path.exists():
        raise BideError(f"There is no file {str(path)!r}. Check its name, or leave it out and drop it in.")
    with listen(port) as listener, suppress(KeyboardInterrupt):
        server, address = server_for(path), f"http://{_LOOPBACK}:{listener.getsockname()[1]}/"
        print(f"bide is at {address}\nPress Ctrl+C to stop it.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        # Closing the terminal must end the tabs as Ctrl+C does, to delete their files, unless under nohup.
        with suppress(AttributeError, ValueError):  # on Windows, or off the main thread
            if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
                signal.signal(signal.SIGHUP, server.handle_exit)
        server.run([listener])
