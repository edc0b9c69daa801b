"""Dialogs that change something."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from nicegui import ui

from trapnet.core.errors import BadInput, TrapnetError, Unauthenticated
from trapnet.dashboard.visit import Visit
from trapnet.dashboard.widgets import box, button, notice, text
from trapnet.dashboard.wording import as_sentence

Action = Callable[[], Awaitable[object]]


@contextmanager
def form(visit: Visit, title: str, verb: str, save: Action, then: Action | None = None) -> Iterator[None]:
    """Open a dialog around the fields that are made inside. If `save` is refused it stays open, and says why."""

    async def submit() -> None:
        if not (dialog.value and confirm.enabled):
            return
        confirm.disable()
        try:
            await save()
        except Unauthenticated:
            visit.leave()
            return
        except TrapnetError as error:
            problem.text, problem.visible = as_sentence(error), True
            confirm.enable()
            return
        dialog.close()
        if then:
            await then()

    with _dialog(visit, title) as dialog, ui.element("q-form").classes("stack").on("submit", submit, []):
        with box("fields"):
            yield
        problem = notice("", "bad")
        problem.visible = False
        with box("line end"):
            button("Cancel", dialog.close)
            confirm = button(verb, main=True).props("type=submit")


def ask(visit: Visit, question: str, consequence: str, verb: str, save: Action, then: Action) -> None:
    with form(visit, question, verb, save, then):
        text(consequence, "whole")


def show_secret(visit: Visit, title: str, advice: str, secret: str) -> None:
    with _dialog(visit, title) as dialog:
        dialog.props("persistent")
        text(f"{advice} It is shown only this once.")
        text(secret, "secret", "pre")
        with box("line end"):
            button("Copy", lambda: ui.clipboard.write(secret), "content_copy")
            button("Done", dialog.close, main=True)


def needed(element: ui.number) -> float:
    if element.value is None:
        raise BadInput(f"{element.label} is empty; give a number")
    return float(element.value)


def whole(element: ui.number) -> int:
    if not (value := needed(element)).is_integer() or not 0 <= value < 2**31:
        raise BadInput(f"{element.label} is {value:g}; give a whole number, from zero up")
    return int(value)


@contextmanager
def _dialog(visit: Visit, title: str) -> Iterator[ui.dialog]:
    with visit.client, ui.dialog(value=True) as dialog, box("card dialog"):
        text(title, tag="h2")
        yield dialog
    dialog.on("hide", dialog.delete, [])
