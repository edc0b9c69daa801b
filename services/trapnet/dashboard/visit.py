"""One person on one page: who they are, what the address asks for, and the frame around the page."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from nicegui import ui

from trapnet.core.errors import Forbidden, TrapnetError, Unauthenticated, Unavailable
from trapnet.core.runtime.keys import ADMINS, ENTOMOLOGISTS
from trapnet.core.runtime.logs import log
from trapnet.core.runtime.status import http_status_of
from trapnet.dashboard import door
from trapnet.dashboard.api import api_for
from trapnet.dashboard.sessions import Session
from trapnet.dashboard.settings import DashboardSettings
from trapnet.dashboard.widgets import box, link, notice, text
from trapnet.dashboard.wording import as_sentence

_MENU = {
    "Overview": ("/", "map"),
    "Trends": ("/trends", "show_chart"),
    "Traps": ("/traps", "sensors"),
    "Review": ("/review", "graphic_eq"),
    "Wings": ("/wings", "biotech"),
    "Alerts": ("/alerts", "notifications_none"),
    "Report": ("/report", "article"),
    "Data": ("/data", "swap_vert"),
    "Models": ("/models", "model_training"),
    "Admin": ("/admin", "tune"),
}
_KEY_CHECK_S = 20
_OPEN: set["Visit"] = set()


def address(path: str, /, **query: str | Sequence[str]) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value}, doseq=True)}".rstrip(
        "?"
    )


class Visit:
    def __init__(self, request: Request) -> None:
        self.settings: DashboardSettings = request.state.settings
        self.session: Session = request.state.session
        self._sessions = request.state.sessions
        self.api = api_for(self.settings.server, self.session.key)
        self.client = ui.context.client
        self.path = request.url.path
        self._query = {name: request.query_params.getlist(name) for name in request.query_params}
        self.name = self.role = ""

    async def identify(self) -> None:
        if not self._sessions.lasts(self.session):
            raise Unauthenticated("the session has ended; sign in again")
        answer = await self.api.GetProgramme()
        self.programme, self.name, self.role = answer.programme, answer.caller.name, answer.caller.role
        self.today = date.fromisoformat(self.programme.today)
        self.zone = ZoneInfo(self.programme.time_zone)

    @property
    def edits(self) -> bool:
        """Whether to offer an entomologist's actions. It is the API that refuses them."""
        return self.role in ENTOMOLOGISTS

    @property
    def administers(self) -> bool:
        return self.role in ADMINS

    @property
    def in_dialog(self) -> bool:
        return any(isinstance(each, ui.dialog) and each.value for each in self.client.elements.values())

    @property
    def address(self) -> str:
        return self.carried_to(self.path, *self._query)

    def carried_to(self, path: str, *names: str) -> str:
        """The address of another page, with these of this page's filters."""
        return address(path, **{name: self.get_all(name) for name in names})

    def get(self, name: str, default: str = "") -> str:
        return next(iter(self.get_all(name)), default)

    def get_all(self, name: str) -> list[str]:
        return [value for value in self._query.get(name, []) if value]

    def put(self, /, **changes: str | Sequence[str] | None) -> None:
        """Change the filters, in the browser's address too."""
        for name, value in changes.items():
            self._query[name] = [value] if isinstance(value, str) else list(value or [])
        if self.client.has_socket_connection:
            with self.client:
                ui.navigate.history.replace(self.address)

    def clock(self, moment: Any, *, seconds: bool = False) -> str:
        """A timestamp on the programme's clock, wherever the browser is."""
        local: datetime = moment.ToDatetime(self.zone)
        day = "Today" if local.date() == self.today else f"{local.day} {local:%b}"
        year = f" {local.year}" * (local.year != self.today.year)
        return f"{day}{year}, {local:%H:%M}" + f":{local:%S}" * seconds

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Tell the person why, if what they asked for is refused."""
        with self.client:
            try:
                yield
            except Unauthenticated:
                self.leave()
            except TrapnetError as error:
                ui.notify(as_sentence(error), type="negative", multi_line=True, timeout=10_000)

    def say(self, message: str) -> None:
        with self.client:
            ui.notify(message, color="dark", timeout=2_500)

    def leave(self) -> None:
        with self.client:
            self.client.content.clear()
            ui.navigate.to(door.sign_in_path(self.address))

    async def check_key(self) -> None:
        with self.acting(), suppress(Unavailable):
            await self.identify()


class Panel(ui.element):
    """A part of a page that is drawn again when its filters change.

    `show` fetches and then draws, with the panel's body as its parent. While one runs, further calls are folded
    into one more, so that answers never overtake each other. If it fails, its cause replaces the old figures.
    """

    def __init__(self, visit: Visit, show: Callable[[], Awaitable[None]], classes: str = "stack") -> None:
        super().__init__()
        self._visit, self._show = visit, show
        self._lock, self._stale = asyncio.Lock(), False
        with self.classes("panel"):
            self._problem = notice("", "bad")
            self.body = box(classes)
        self._problem.visible = False

    async def refresh(self) -> None:
        self._stale = True
        async with self._lock:
            if self.is_deleted or not self._stale:
                return
            self._stale, problem = False, ""
            self.props["aria-busy"] = "true"
            try:
                with self.body:
                    await self._show()
            except Unauthenticated:
                self._visit.leave()
                return
            except TrapnetError as error:
                problem = as_sentence(error)
            except Exception:
                log.exception("a page failed", path=self._visit.path)
                problem = "This could not be shown, through a fault in trapnet. Its log has the details."
            self._problem.text = problem
            self._problem.visible, self.body.visible = bool(problem), not problem
            del self.props["aria-busy"]


def page(path: str, title: str) -> Callable[[Callable[[Visit], Awaitable[None]]], None]:
    """Serve a page inside the frame. `title` is its entry in the menu."""

    def serve(build: Callable[[Visit], Awaitable[None]]) -> None:
        @ui.page(path, title=f"{title} · trapnet", response_timeout=130)
        async def framed(request: Request) -> Response | None:
            visit = Visit(request)
            ui.add_head_html(f'<link rel="stylesheet" href="{door.STYLE}">')
            menu, main = box("menu", "nav"), box("page stack")
            try:
                await visit.identify()
                if title == "Admin" and not visit.administers:
                    raise Forbidden(f"this page needs an admin, and your role is {visit.role}")
                with main:
                    await build(visit)
            except Unauthenticated:
                return RedirectResponse(door.sign_in_path(visit.address), 303)
            except TrapnetError as error:
                visit.client.status_code = http_status_of(error)
                with main.clear():
                    text(title, tag="h1")
                    notice(as_sentence(error), "bad")
                    link("Start again", _MENU[title][0] if visit.client.status_code != 403 else "/")
            with menu:
                _menu(visit, title)
            ui.timer(_KEY_CHECK_S, visit.check_key, immediate=False)
            _OPEN.add(visit)
            visit.client.on_delete(lambda: _OPEN.discard(visit))
            return None

    return serve


def _menu(visit: Visit, current: str) -> None:
    link("trapnet", "/", "brand")
    with box("entries"):
        for title, (path, icon) in _MENU.items():
            if title != "Admin" or visit.administers:
                with link("", path, "entry") as entry:
                    ui.icon(icon)
                    text(title)
                if title == current:
                    entry.props["aria-current"] = "page"
    with box("person", "form").props("method=post action=/sign-out"):
        with box("who"):
            text(visit.name)
            text(visit.role.capitalize(), "role")
        text("Sign out", tag="button")


async def _close_pages(session: Session) -> None:
    for visit in [visit for visit in _OPEN if visit.session.id == session.id]:
        # The tab that signed out is leaving already, and is told a moment later so as not to be diverted.
        with visit.client:
            visit.client.content.clear()
            ui.run_javascript("setTimeout(() => location.assign('/sign-in'), 500)")


door.on_sign_out.append(_close_pages)
