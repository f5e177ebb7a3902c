"""Pre-route and post-response hooks around any aiohttp handler that serves an LLM API."""

from abgate_hooks.answer import Answer
from abgate_hooks.dialects import Dialect, Usage
from abgate_hooks.document import Document
from abgate_hooks.exchange import Exchange, Outcome
from abgate_hooks.pipeline import Pipeline
from abgate_hooks.rejection import Rejection

__all__ = ["Answer", "Dialect", "Document", "Exchange", "Outcome", "Pipeline", "Rejection", "Usage"]
