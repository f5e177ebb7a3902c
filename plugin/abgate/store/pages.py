"""Rows as typed values, and long lists of them a page at a time."""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from abgate.store.database import Reader

S = TypeVar("S", bound=Struct)
T = TypeVar("T")


class Paging(Struct, frozen=True):
    """`cursor` is the `next_cursor` of the page before."""

    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Annotated[int, Meta(ge=0, le=2**53)] = 0


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next_cursor: int | None


async def select(reader: Reader, kind: type[S], rest: str, *values: object) -> list[S]:
    """`SELECT` the fields of `kind` `FROM` the `rest`."""
    rows = await reader.fetch(f"SELECT {', '.join(kind.__struct_fields__)} FROM {rest}", *values)
    return [kind(*row) for row in rows]


async def read_page(reader: Reader, kind: type[S], source: str, paging: Paging, *values: object) -> Page[S]:
    """Newest first, from a table or subquery that has an `id`."""
    before = paging.cursor or 2**62
    rest = f"{source} WHERE id < ${len(values) + 1} ORDER BY id DESC LIMIT {paging.limit + 1}"
    items = await select(reader, kind, rest, *values, before)
    shown = items[: paging.limit]
    return Page(shown, getattr(shown[-1], "id") if len(items) > len(shown) else None)  # noqa: B009


def slice_page(items: list[T], cursor: int, size: int) -> Page[T]:
    """A page of a list in memory, where the cursor is a position."""
    end = cursor + size
    return Page(items[cursor:end], end if end < len(items) else None)
