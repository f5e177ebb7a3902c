"""Scoring one live answer."""

import logging
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from abgate.models.calls import Ask
from abgate.scoring.protocol import Case, Score, ScoreError
from abgate.traffic.ticket import Ticket

Scores = Mapping[str, Score | None]  # None where the scorer erred

log = logging.getLogger("abgate.sampling")


class Conversation(NamedTuple):
    """What the caller sent, as text."""

    messages: list[dict[str, str]]
    variables: Mapping[str, str]

    def as_case(self) -> Case:
        question = next((turn["content"] for turn in reversed(self.messages) if turn["role"] == "user"), "")
        return Case(input=question, row={**self.variables, "input": question})


async def score_answer(
    ticket: Ticket, names: Iterable[str], asked: Conversation, text: str, ask: Ask
) -> Scores:
    planned = ticket.snapshot.catalog.online_scores[ticket.test.name]
    scores: dict[str, Score | None] = {}
    for name in names:
        try:
            scores[name] = await planned[name].bound.score(asked.as_case(), text, ask)
        except ScoreError as error:  # only at this level, since the message may quote a live answer
            log.debug("The online score %r of %r erred: %s", name, ticket.test.name, error)
            scores[name] = None
    return scores
