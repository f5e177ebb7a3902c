"""Finding the requests that match a filter, newest first."""

from collections.abc import AsyncIterator, Iterator
from time import monotonic, time
from typing import Annotated, get_args

from msgspec import Meta

from abgate.evidence.ratings import THUMB_VALUES
from abgate.evidence.records import RequestOutcome
from abgate.pacing import off_loop
from abgate.store.database import Reader, Row, as_json
from abgate.store.listed import ListedRequest, read_listed
from abgate.store.pages import Page, Paging
from abgate.store.request_index import (
    BLOCK,
    CAPTURED,
    EVERY,
    blocks_with,
    blocks_with_outcome,
    join_latest,
    score_terms,
    terms,
)
from abgate_hooks import rawjson

REQUEST_OUTCOMES: tuple[str, ...] = get_args(RequestOutcome)
SEARCH_SECONDS = 2.0
_BLOCKS_AT_ONCE = 16
_CAPTURES_AT_ONCE = 128

FilterValue = Annotated[str, Meta(min_length=1, max_length=512)]


class RequestFilter(Paging, frozen=True, forbid_unknown_fields=True):
    """`outcome` is how the request ended, or an outcome metric that its unit has. `segment` is NAME:VALUE."""

    experiment: FilterValue | None = None
    revision: FilterValue | None = None
    variant: FilterValue | None = None
    label: FilterValue | None = None
    score: FilterValue | None = None
    passed: bool | None = None
    outcome: FilterValue | None = None
    segment: FilterValue | None = None
    text: FilterValue | None = None


async def browse(
    reader: Reader, wanted: RequestFilter, *, captured_only: bool = False
) -> Page[ListedRequest]:
    """A search that takes too long ends its page early, with a cursor from which it goes on."""
    deadline = monotonic() + SEARCH_SECONDS
    found: list[int] = []
    next_cursor = None
    async for ids, searched_down_to in _matches(reader, wanted, captured_only):
        found += ids
        if len(found) > wanted.limit:
            del found[wanted.limit :]
            next_cursor = found[-1]
            break
        if monotonic() > deadline:
            next_cursor = searched_down_to or None
            break
    return Page(await read_listed(reader, found), next_cursor)


async def _matches(
    reader: Reader, wanted: RequestFilter, captured_only: bool
) -> AsyncIterator[tuple[list[int], int]]:
    """The ids that match, a few blocks at a time, each time with the lowest id that has been looked at."""
    before = wanted.cursor or 2**62
    async for blocks in _blocks(reader, wanted, captured_only, below=-(-before // BLOCK)):
        ids = await _matches_in(reader, wanted, blocks, before, captured_only)
        if wanted.text:
            for start in range(0, len(ids), _CAPTURES_AT_ONCE):
                part = ids[start : start + _CAPTURES_AT_ONCE]
                yield await _with_text(reader, part, wanted.text), part[-1]
            ids = []
        before = blocks[-1] * BLOCK
        yield ids, before


async def _blocks(
    reader: Reader, wanted: RequestFilter, captured_only: bool, *, below: int
) -> AsyncIterator[list[int]]:
    """The blocks that may hold a match, newest first."""
    if wanted.outcome and wanted.outcome not in REQUEST_OUTCOMES:
        blocks, below = await blocks_with_outcome(reader, wanted.outcome, below=below)
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            yield blocks[start : start + _BLOCKS_AT_ONCE]
    index_terms = _terms(wanted, captured_only)
    while blocks := await blocks_with(reader, index_terms, below=below, limit=_BLOCKS_AT_ONCE):
        yield blocks
        below = blocks[-1]


def _terms(wanted: RequestFilter, captured_only: bool) -> list[str]:
    found = [
        *terms(label=wanted.label),
        *score_terms(wanted.score, wanted.passed)[:1],
        *terms(outcome=wanted.outcome if wanted.outcome in REQUEST_OUTCOMES else None),
        *terms(segment=wanted.segment, revision=wanted.revision),
        *terms(variant=wanted.variant, experiment=wanted.experiment),
    ]
    if wanted.text or captured_only:
        found.insert(0, CAPTURED)
    return found or [EVERY]


async def _matches_in(
    reader: Reader, wanted: RequestFilter, blocks: list[int], before: int, captured_only: bool
) -> list[int]:
    values: list[object] = []

    def bind(value: object) -> str:
        values.append(value)
        return f"${len(values)}"

    ranges = " OR ".join(
        f"(id >= {bind(block * BLOCK)} AND id < {bind(min((block + 1) * BLOCK, before))})" for block in blocks
    )
    conditions = [f"({ranges})"]
    for column in ("experiment", "revision", "variant"):
        if (value := getattr(wanted, column)) is not None:
            conditions.append(f"{column} = {bind(value)}")
    if wanted.segment:  # the two databases share no function for JSON, nor one that finds a text
        name, _, value = wanted.segment.partition(":")
        member = bind(as_json({name: value})[1:-1])
        conditions.append(f"replace(segments, {member}, '') <> segments")
    if wanted.variant is None:  # a shadow is shown beside its control
        conditions.append("role <> 'shadow'")
    if captured_only:
        conditions.append(_has("ai_captures", "request_id = a.request_id"))
    if wanted.outcome in REQUEST_OUTCOMES:
        conditions.append(f"outcome = {bind(wanted.outcome)}")
    elif wanted.outcome:
        conditions.append(
            _has("ai_outcomes", f"unit = a.unit AND metric = {bind(wanted.outcome)} AND value <> 0")
        )
    if wanted.label in THUMB_VALUES:  # of two thumbs, the later counts
        conditions.append(
            f"""{bind(wanted.label)} = (SELECT label FROM ai_feedback WHERE request_id = a.request_id
                AND label IN ('thumbs_up', 'thumbs_down') ORDER BY created_at DESC, id DESC LIMIT 1)"""
        )
    elif wanted.label:
        conditions.append(_has("ai_feedback", f"request_id = a.request_id AND label = {bind(wanted.label)}"))
    if wanted.score or wanted.passed is not None:
        score = f" AND score = {bind(wanted.score)}" if wanted.score else ""
        passed = "" if wanted.passed is None else f" AND passed = {bind(int(wanted.passed))}"
        same_answer = "request_id = a.request_id AND experiment = a.experiment AND variant = a.variant"
        conditions.append(_has("ai_online_scores", same_answer + score + passed))
    rows = await reader.fetch(
        f"SELECT id FROM ai_experiment_assignments a WHERE {' AND '.join(conditions)}", *values
    )
    return sorted((row[0] for row in rows), reverse=True)


def _has(table: str, condition: str) -> str:
    """EXISTS would let PostgreSQL read the whole table into a hash."""
    return f"(SELECT 1 FROM {table} WHERE {condition} LIMIT 1) IS NOT NULL"


async def _with_text(reader: Reader, ids: list[int], text: str) -> list[int]:
    """Search the captures' text in Python, since SQLite folds case only in ASCII."""
    captures = await reader.fetch_among(
        f"""SELECT a.id, c.input, c.output, c.tool_calls, c.reasons
            FROM ai_experiment_assignments a {join_latest("ai_captures", "c", to="a")}
            WHERE c.experiment = a.experiment AND c.variant = a.variant AND c.created_at >= a.created_at
            AND c.expires_at > $1 AND a.id IN ({{among}})""",
        ids,
        time(),
    )
    return await off_loop(_containing, captures, text.casefold()) if captures else []


def _containing(captures: list[Row], text: str) -> list[int]:
    found = set()
    for assignment, messages, output, tool_calls, reasons in captures:
        said = [output, *(rawjson.value(each.encode()) for each in (messages, tool_calls, reasons))]
        if any(text in part.casefold() for part in _texts(said)):
            found.add(assignment)
    return sorted(found, reverse=True)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([part for key, part in value.items() if key not in ("role", "type")])
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part)
