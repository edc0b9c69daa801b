"""A place to drop files and folders."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from weakref import WeakValueDictionary

from nicegui import ui

from trapnet.core.errors import NotFound
from trapnet.dashboard.sessions import Session


class Drop(ui.element, component="static/drop.js"):
    """POSTs each file to `url` with its `name`, shows progress and refusals, and then emits `done`.

    With `suffixes` it takes many files, and folders, in which it passes over other kinds of file.
    """

    def __init__(self, prompt: str, url: str, suffixes: Sequence[str] = ()) -> None:
        super().__init__()
        self.props.update(prompt=prompt, url=url, suffixes=list(suffixes))


class FileDrop(Drop):
    """Hands one file's name and bytes to `take`."""

    def __init__(self, prompt: str, session: Session, take: Callable[[str, bytes], Awaitable[None]]) -> None:
        slot = secrets.token_urlsafe(12)
        super().__init__(prompt, f"/files/held/{slot}")
        self.session, self.take = session, take
        _WAITING[slot] = self


_WAITING: WeakValueDictionary[str, FileDrop] = WeakValueDictionary()


async def deliver(slot: str, session: Session, name: str, data: bytes) -> None:
    drop = _WAITING.get(slot)
    if drop is None or drop.is_deleted or drop.session.id != session.id:
        raise NotFound("the page that asked for this file has closed; load it again")
    with drop.client:
        await drop.take(name, data)
