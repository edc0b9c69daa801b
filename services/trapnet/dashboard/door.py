"""Signing in and out, and the check that every request passes."""

import hashlib
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.templating import Jinja2Templates
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trapnet.core.errors import Forbidden, TrapnetError, Unauthenticated
from trapnet.core.runtime.http import read_body
from trapnet.core.runtime.status import http_status_of
from trapnet.dashboard.api import api_for
from trapnet.dashboard.sessions import Session, Sessions
from trapnet.dashboard.settings import DashboardSettings

STATIC = Path(__file__).parent / "static"
#: Changes with the style sheet, so that browsers can keep it.
STYLE = f"/static/style.css?{hashlib.sha256((STATIC / 'style.css').read_bytes()).hexdigest()[:8]}"

_LIBRARY = f"/_nicegui/{version('nicegui')}/static/"
_OPEN_PATHS = ("/sign-in", "/static/", "/favicon.ico", _LIBRARY)
_TEMPLATES = Jinja2Templates(Path(__file__).parent)

routes = APIRouter()
#: Awaited when a session signs out.
on_sign_out: list[Callable[[Session], Awaitable[None]]] = []


class Door:
    """Turns away requests with no session and those that another site made, and sets every answer's headers."""

    def __init__(self, app: ASGIApp, settings: DashboardSettings, sessions: Sessions) -> None:
        self._app, self._settings, self._sessions = app, settings, sessions
        tiles = "/".join(settings.map_tiles.replace("{s}", "*").split("/")[:3])
        self._headers = {
            # NiceGUI starts from an inline script, and Vue compiles templates in the browser.
            "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
            f"style-src 'self' 'unsafe-inline'; img-src 'self' data: {tiles}; media-src data:; "
            "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request({**scope, "type": "http", "method": scope.get("method", "UPGRADE")})
        session = self._sessions.open(request.cookies.get(_cookie_name(request), ""))
        scope["state"] = {"settings": self._settings, "sessions": self._sessions, "session": session}
        foreign = request.method not in ("GET", "HEAD") and _is_foreign(request)
        if scope["type"] == "websocket":
            if session and not foreign:
                await self._app(scope, receive, send)
                return
            await send({"type": "websocket.close"})
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(self._headers)
                headers.setdefault(
                    "Cache-Control", "max-age=3600" if path.startswith("/static/") else "no-store"
                )
            await send(message)

        path, answer = scope["path"], self._app
        if foreign:
            answer = JSONResponse(
                {"error": "this request came from another site; use the dashboard itself"}, 403
            )
        elif not session and not path.startswith(_OPEN_PATHS):
            answer = (
                RedirectResponse(sign_in_path(f"{path}?{request.url.query}".rstrip("?")), 303)
                if request.method == "GET"
                else JSONResponse({"error": "you are signed out; sign in again"}, 401)
            )
        await answer(scope, receive, send_with_headers)


def sign_in_path(then: str) -> str:
    return "/sign-in" if then == "/" else f"/sign-in?{urlencode({'then': then})}"


@routes.get("/sign-in")
async def sign_in_page(request: Request, token: str = "", then: str = "/") -> Response:
    if not token:
        return _form(request, then)
    if key := request.state.sessions.redeem(token):
        return _signed_in(request, key, then)
    if request.state.session:
        return RedirectResponse("/", 303)
    return _form(request, then, "This link has been used, or has expired. Sign in with a key.", 401)


@routes.post("/sign-in")
async def sign_in(request: Request, then: str = "/") -> Response:
    key = parse_qs((await read_body(request, 2**20)).decode(errors="replace")).get("key", [""])[0].strip()
    try:
        await api_for(request.state.settings.server, key[:1_000]).GetProgramme()
    except TrapnetError as error:
        causes = {
            Unauthenticated: "That key is unknown or revoked. Check it, or ask your admin for a new one.",
            Forbidden: "That is a trap's key. Sign in with a person's.",
        }
        return _form(request, then, causes.get(type(error), str(error)), http_status_of(error))
    return _signed_in(request, key, then)


@routes.post("/sign-out")
async def sign_out(request: Request) -> Response:
    request.state.sessions.end(request.state.session)
    for listener in on_sign_out:
        await listener(request.state.session)
    answer = RedirectResponse("/sign-in", 303)
    answer.delete_cookie(_cookie_name(request))
    return answer


def _form(request: Request, then: str, problem: str = "", status: int = 200) -> Response:
    shown = {"action": sign_in_path(then), "problem": problem, "styles": (f"{_LIBRARY}fonts.css", STYLE)}
    return _TEMPLATES.TemplateResponse(request, "sign_in.html", shown, status)


def _signed_in(request: Request, key: str, then: str) -> Response:
    stays_here = then.startswith("/") and then[1:2] not in ("/", "\\") and then.isprintable()
    answer = RedirectResponse(then if stays_here else "/", 303)
    answer.set_cookie(
        _cookie_name(request),
        request.state.sessions.begin(key),
        max_age=int(request.state.sessions.length_s),
        httponly=True,
        samesite="lax",
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
    )
    return answer


def _cookie_name(request: Request) -> str:
    # Browsers share cookies between ports, and a demo may run beside a real instance.
    return f"trapnet_{hashlib.sha256(request.headers.get('host', '').encode()).hexdigest()[:6]}"


def _is_foreign(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return bool(origin) and urlsplit(origin).netloc != request.headers.get("host")
