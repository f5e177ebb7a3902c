"""Pre-route and post-response hooks around any aiohttp handler that serves an LLM API."""

from abgate_hooks.answer import Answer
from abgate_hooks.dialects import Dialect
from abgate_hooks.document import Document
from abgate_hooks.exchange import Exchange, Outcome
from abgate_hooks.output import Ending, Output, ToolCall, Usage
from abgate_hooks.pipeline import Pipeline
from abgate_hooks.rejection import Rejection

__all__ = [
    "Answer",
    "Dialect",
    "Document",
    "Ending",
    "Exchange",
    "Outcome",
    "Output",
    "Pipeline",
    "Rejection",
    "ToolCall",
    "Usage",
]
