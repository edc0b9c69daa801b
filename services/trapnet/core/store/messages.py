"""Rows as API messages, and the paging that every listing shares."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from google.protobuf.message import Message

from trapnet.core.errors import BadInput

M = TypeVar("M", bound=Message)

DEFAULT_PAGE_SIZE = 1_000
MAX_PAGE_SIZE = 10_000


def as_message(kind: type[M], row: Any) -> M:
    """A message with each field set from the row's column of the same name, if it has one."""
    fields = kind.DESCRIPTOR.fields_by_name
    return kind(**{name: value for name, value in row._asdict().items() if name in fields})


def page_size(asked: int) -> int:
    return min(asked or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)


def id_after(token: str) -> int:
    """The id that a page token of an id-ordered listing resumes after."""
    if token and not (token.isascii() and token.isdigit() and len(token) < 18):
        raise BadInput("the page token is not one that this listing gave")
    return int(token or 0)


def next_token(rows: Sequence[Any], size: int, token: Callable[[Any], object]) -> str:
    return str(token(rows[-1])) if len(rows) == size else ""


def checked_name(name: str, what: str) -> str:
    """A name that a person chose, without spaces at its ends."""
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise BadInput(f"the name of {what} needs 1 to 100 printable characters")
    return name
