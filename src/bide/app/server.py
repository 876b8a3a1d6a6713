"""The page's server, on this machine's loopback address alone."""

import os
import signal
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from shiny import App
from starlette.applications import Starlette
from starlette.routing import Mount, Route

from bide._errors import BideError
from bide.app.guard import Guard
from bide.app.layout import shell
from bide.app.session import connect
from bide.app.uploads import Uploads

_LOOPBACK = "127.0.0.1"


def application(file: Path | None) -> Guard:
    """Every tab starts with `file`, if there is one."""
    static = {"/static": Path(__file__).parent / "static"}
    uploads = Uploads()
    page = App(shell(), lambda inputs, _, tab: connect(inputs, tab, file, uploads), static_assets=static)
    routes = [Route("/upload/{tab}", uploads.receive, methods=["POST"]), Mount("/", page)]
    assert not callable(page.ui)
    return Guard(Starlette(routes=routes), page.ui["html"])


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
