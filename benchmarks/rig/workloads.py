"""What callers ask, and what the provider answers."""

import json
import random
from dataclasses import dataclass
from itertools import cycle, islice
from math import isqrt

PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
PROVIDER_MODEL = "gpt-4o-mini"
PROVIDER_KEY = "provider-key-for-benchmarks"
INPUT_TOKENS = 271
_OTHER_FIELDS = 60  # bytes of a request beside its turns

ROLE = "You are the support assistant of Tallyboard, a tool for planning shifts."
PROMPTS = {
    "control": f'{ROLE}\nBe formal and complete. Never guess a price; say "let me check" instead.',
    "treatment": f"{ROLE}\nBe brief. Give the fix first, then its reason, in at most three sentences.",
}
LAST_WORDS = "What should I try next?"
_SENTENCES = (
    'Since Tuesday the export stops halfway, and the page only says "try again later".\n',
    "Our Zürich office sees it too – Renée wrote that it’s been so for a week. ",
    "The log is in C:\\Users\\ops\\export.log, and its last lines are:\n\tretry 3 of 3\n\ttimeout\n",
    "We plan about four hundred shifts a month, and most of them repeat every other week. ",
    "A smaller range of dates works, which suggests that the size of the file is the cause. ",
    "The Tokyo team’s board is called 夜勤シフト, in case the name matters. ",
    "Clearing the cache made no difference, and neither did another browser or another network. ",
    "Payroll needs the file before the audit on Friday, so a workaround would do for now.\n\n",
)
_ANSWER = (
    "Export one month at a time, since a large file runs into the time limit.\nOpen Reports, choose "
    'the "Payroll" layout and set the range – each part should take a few seconds. If it still stops, '
    "send us the log and we will raise the limit for your workspace before Friday."
)


@dataclass(frozen=True)
class Workload:
    size: int  # of the request's body, in bytes
    chunks: int = 0  # of a streamed answer
    pace: float = 0  # seconds between them

    @property
    def words(self) -> list[str]:
        """The answer. A stream has a chunk for each word."""
        words = [f" {word}" for word in _ANSWER.split(" ")]
        return list(islice(cycle(words), self.chunks or len(words)))


WORKLOADS = {
    "1KB": Workload(1_000),
    "20KB": Workload(20_000),
    "200KB": Workload(200_000),
    "stream": Workload(1_000, chunks=200),
    "paced": Workload(1_000, chunks=200, pace=0.02),
}
SMALL = WORKLOADS["1KB"]


@dataclass(frozen=True)
class Caller:
    """How a gateway is asked."""

    model: str = "chat"
    root: str = "/v1"
    dialect: str = "chat"
    key: str = "unused"
    brings_prompt: bool = False  # to a gateway that cannot add one, so that every provider gets the same
    request_id: str | None = None
    user: str | None = None

    @property
    def path(self) -> str:
        return self.root + PATHS[self.dialect]

    @property
    def headers(self) -> dict[str, str]:
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json",
            "Authorization": f"Bearer {self.key}",
            "User-Agent": "OpenAI/Python 3.77.0",
        }
        if self.dialect == "messages":
            headers["anthropic-version"] = "2023-06-01"
        if self.request_id:
            headers["X-Request-Id"] = self.request_id
        return headers

    def body(self, workload: Workload) -> bytes:
        turns = _conversation(workload.size)
        if self.brings_prompt:
            turns.insert(0, {"role": "system", "content": PROMPTS["control"]})
        body = {"model": self.model, "input" if self.dialect == "responses" else "messages": turns}
        body |= {
            "max_output_tokens" if self.dialect == "responses" else "max_tokens": 512,
            "temperature": 0.7,
        }
        if workload.chunks:
            body["stream"] = True
        if self.user:
            body["user"] = self.user
        return _encoded(body)

    def landmarks(self, workload: Workload) -> list[str]:
        """What a right answer holds, in this order, however a gateway spells its JSON."""
        words = [word for word in workload.words if word.isascii() and word.strip().isalpha()]
        if not workload.chunks:
            return [*words, str(INPUT_TOKENS)]
        last = {"chat": "[DONE]", "responses": "response.completed", "messages": "message_stop"}[self.dialect]
        return [*(f'"{word}"' for word in words), last]


def _conversation(size: int) -> list[dict[str, str]]:
    """Turns that end with the user's. A longer conversation has longer turns, as well as more."""
    exchanges = isqrt(size // 200)
    turns = [{"role": role, "content": ""} for role in exchanges * ("user", "assistant")]
    growing, chance = cycle(turns), random.Random(0)
    last = {"role": "user", "content": LAST_WORDS}
    length = len(_encoded([*turns, last])) + _OTHER_FIELDS
    while length < size:
        sentence = chance.choice(_SENTENCES)
        next(growing)["content"] += sentence
        length += len(_encoded(sentence)) - len('""')
    return [*turns, last]


def _encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()  # as the SDKs write it
