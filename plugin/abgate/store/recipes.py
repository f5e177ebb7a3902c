"""What a run was asked to do. It is stored as JSON, so the fields' names are part of the format."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from abgate.config.settings import GoldenCase


class Candidate(Struct, frozen=True):
    """A variant made up for one run. `prompt` is a reference; `system` is unsaved text."""

    name: str
    model: str
    prompt: str | None = None
    system: str | None = None
    variables: dict[str, str] = {}


class RunRequest(Struct, frozen=True, omit_defaults=True):
    """The fields after `model` take the place of the eval's own. With `cases`, `eval` is only a name."""

    eval: str | None = None
    experiment: str | None = None
    model: str | None = None
    name: str | None = None
    prompt: str | None = None
    prompt_file: str | None = None
    dataset: str | None = None
    input: str | None = None
    expected: str | None = None
    scorer: str | None = None
    judge: str | None = None
    cases: tuple[GoldenCase, ...] = ()
    candidates: tuple[Candidate, ...] = ()


class RunTarget(Struct, frozen=True):
    """What each case runs against: a variant, or a single alias. A variant's `params` override the eval's."""

    variant: str | None
    model: str
    models_behind: Any
    prompt: str | None
    prompt_variables: Mapping[str, str]
    prompt_version: str | None
    replace_system: bool
    params: Mapping[str, Any]
    tools: Sequence[Mapping[str, Any]] = ()
    tool_wording: Mapping[str, Mapping[str, Any]] = {}

    @property
    def name(self) -> str:
        return self.variant or self.model

    @property
    def identity(self) -> object:
        """Stored revisions are hashes of this, so a new part may appear only where it is set."""
        text = self.prompt, self.prompt_variables, self.replace_system
        tools = {name: part for name, part in (("tools", self.tools), ("wording", self.tool_wording)) if part}
        return self.variant, self.models_behind, text, self.params, *tools.items()


class Recipe(Struct, frozen=True):
    """All that it takes to resume a run, to score it again, or to write its results as a table."""

    request: RunRequest
    targets: Sequence[RunTarget]
    sequence: str
    columns: Sequence[str]
    score_names: Sequence[str] | None
    input_columns: Sequence[str] = ()  # those that fill the input or a prompt
    may_promote: bool = False
