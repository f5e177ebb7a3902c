"""Routes that add prompt versions, and start, change and end tests, with no change to the config."""

from typing import Any, Literal

from msgspec import Struct

from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.admin.writes import Write, WriteAtRevision
from abgate.catalog.stored import StoredVersion
from abgate.config.settings import AbTest
from abgate.rollout import authoring
from abgate.rollout.core import Rollout

operations = Operations()

_MAX_VERSION_BODY = 16 * authoring.MAX_PROMPT  # JSON may spell a character in twelve bytes


class NewVersion(Write, frozen=True, forbid_unknown_fields=True):
    name: Name
    version: Name
    system: str
    variables: dict[str, str] = {}


class StoredTestNamed(WriteAtRevision, frozen=True):
    name: Name


class NewTest(StoredTestNamed, frozen=True, forbid_unknown_fields=True):
    """A test's keys are as in the config. The stored test that it `replaces` ends in the same step."""

    alias: Name
    replaces: Name | None = None
    variants: Any = None
    assign_by: Any = None
    metric: Any = None
    goal: Any = None
    exposure: Any = None
    drop_losers: Any = None
    guardrails: Any = None
    evals: Any = None
    online_scores: Any = None
    capture: Any = None
    segments: Any = None
    keep_unit_ids: Any = None


class StoredTestChanged(Struct, frozen=True):
    """`changes` says whether the test restarts, and whether a promotion or a pause ends."""

    name: str
    alias: str
    revision: str
    status: Literal["running"]
    changes: list[str]


class StoredTestEnded(Struct, frozen=True):
    """`changes` says what callers get now."""

    name: str
    status: Literal["ended"]
    changes: list[str]


@operations.add("POST", "/prompts/{name}/versions", needs="write_prompts", max_body=_MAX_VERSION_BODY)
async def add_version(rollout: Rollout, person: Person, given: NewVersion) -> StoredVersion:
    """Add a version, which never changes, to a prompt or to a new one. It moves no traffic."""
    return await authoring.add_version(
        rollout, given.name, given.version, given.system, given.variables, given.intent(person)
    )


@operations.add("PUT", "/ab-tests/{name}")
async def put_test(rollout: Rollout, person: Person, given: NewTest) -> StoredTestChanged:
    """Start a stored test on a plain alias, or change one."""
    keys = {key: getattr(given, key) for key in AbTest.__struct_fields__}
    test, changes = await authoring.put_test(
        rollout, given.name, given.alias, keys, given.intent(person), replaces=given.replaces
    )
    return StoredTestChanged(test.name, given.alias, test.revision, "running", changes)


@operations.add("DELETE", "/ab-tests/{name}")
async def end_test(rollout: Rollout, person: Person, given: StoredTestNamed) -> StoredTestEnded:
    """End a stored test. Its alias is then served as the config has it, and its results stay."""
    afterwards = await authoring.end_test(rollout, given.name, given.intent(person))
    return StoredTestEnded(given.name, "ended", [afterwards])
