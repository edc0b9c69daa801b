"""Listings come in pages, and files go in chunks."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

REQUEST_BYTES = 850_000


def pages(call: Callable[[Any], T], request: Any) -> Iterator[T]:
    """Every page of a listing."""
    while True:
        page: Any = call(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def chunks(data: bytes) -> Iterator[bytes]:
    return (data[start : start + REQUEST_BYTES] for start in range(0, len(data), REQUEST_BYTES))
