"""What keeps the page private: any site that the user visits can send requests to a port on their machine."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_LIMIT = 200_000_000  # bytes; a parsed table takes a few times its file's size in memory
TOO_LARGE = f"The page takes files of up to {UPLOAD_LIMIT // 10**6} MB. For a larger one, run: bide app FILE"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}


class OwnRequests:
    """Lets through only the page's own requests, and tells the browser to load nothing from elsewhere."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else _refusal(scope)
        if refusal and scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        await (refusal or self.app)(scope, receive, send_with_headers)


def _refusal(scope: Scope) -> Response | None:
    headers = Headers(scope=scope)
    if not _is_own(scope, headers):
        return PlainTextResponse("bide answers only its own page. Open the address that it printed.", 403)
    # The server holds a body to its declared length, so that is all there is to check.
    if "transfer-encoding" in headers:
        return PlainTextResponse("An upload must state its length.", 411)
    if int(headers.get("content-length", 0)) > UPLOAD_LIMIT:
        return PlainTextResponse(TOO_LARGE, 413)
    return None


def _is_own(scope: Scope, headers: Headers) -> bool:
    """Another site's name may resolve to this machine, so the name is checked as well as the origin."""
    host = headers.get("host", "")
    if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
        return False
    if scope.get("method") != "GET" or "origin" in headers:
        return headers.get("origin") == f"http://{host}"
    # A link to the page is harmless, as every tab starts afresh.
    is_link = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    return is_link or headers.get("sec-fetch-site", "none") in ("none", "same-origin")
