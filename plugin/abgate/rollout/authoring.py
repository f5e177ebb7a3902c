"""Adding prompt versions, and starting, changing and ending stored tests.

What is refused raises ConfigError, whose problems have keys that start inside what was given.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from abgate.catalog.references import TESTS
from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.catalog.stored import Stored, StoredTest, StoredVersion
from abgate.catalog.validator import validate_stored_test
from abgate.config import values
from abgate.config.parse import parse_settings
from abgate.config.problems import ConfigError, Finding, Findings, Problem
from abgate.config.settings import AbTest, EventKind, Name, PromptVersion
from abgate.errors import ConflictError, InputError
from abgate.rollout.adoption import end_stale_rulings
from abgate.rollout.change import Change
from abgate.rollout.consequences import consequences
from abgate.rollout.core import Rollout
from abgate.rollout.intent import Intent

MAX_PROMPT = 200_000  # characters of a version, with its variables
MAX_VERSIONS = 10_000
MAX_STORED_TEXT = 50_000_000  # characters of all versions, which every worker holds
MAX_TESTS = 1_000


async def add_version(
    rollout: Rollout,
    prompt_name: str,
    version: str,
    system: str,
    variables: Mapping[str, str],
    intent: Intent,
) -> StoredVersion:
    """Adding the same version again changes nothing. A new prompt's first version is its active one."""
    text = _checked_version(prompt_name, version, system, variables)
    async with rollout.change(intent) as change:
        stored, prompt = change.catalog.stored, change.catalog.prompts.declared.get(prompt_name)
        added = StoredVersion(
            prompt_name=prompt_name,
            version=version,
            system=text.system,
            variables=text.variables,
            author=intent.actor,
            reason=change.reason,
            starts_prompt=prompt is None,
        )
        earlier = next((each for each in stored.versions if each.reference == added.reference), None)
        if earlier or (prompt and version in prompt.versions):
            if prompt and earlier and earlier.equals(text):
                return earlier
            where = "a stored version, which never changes" if earlier else "a version in the config"
            raise ConflictError(f"{added.reference} is {where}; give this one another name")
        versions = (*stored.versions, added)
        if len(versions) > MAX_VERSIONS or sum(map(_size, versions)) > MAX_STORED_TEXT:
            raise InputError(
                f"the store holds at most {MAX_VERSIONS:,} versions, of {MAX_STORED_TEXT:,} characters "
                "in all; add this one to the config"
            )
        await change.store(replace(stored, versions=versions))
        change.record("version_added", prompt_name=prompt_name, version=version)
    return added


async def put_test(
    rollout: Rollout, name: str, alias: str, keys: object, intent: Intent, *, replaces: str | None = None
) -> tuple[ResolvedTest, list[str]]:
    """Start or change a stored test, and say what that restarts or ends. `keys` are as in the config.

    The stored test that it `replaces` ends in the same change, and is the one that the intent is about.
    """
    async with rollout.change(intent) as change:
        before = change.snapshot
        if intent.revision is not None and (replaces or name) not in before.catalog.tests:
            raise ConflictError(f"the test {replaces or name!r} has ended; nothing was changed")
        if intent.revision is not None:
            await change.check_revision(replaces or name)
        catalog = with_test(before.catalog, name, alias, keys, intent.actor, change.reason, replaces=replaces)
        if catalog is before.catalog:
            return catalog.tests[name], []
        changes = consequences(before, catalog)
        await change.store(catalog.stored)
        if replaces and replaces != name:
            _record_end(change, replaces, f"The test {name} takes its place.")
        kind: EventKind = "test_changed" if name in before.catalog.tests else "test_started"
        said = " ".join([f"It splits {alias}: {_describe_variants(catalog, name)}.", *changes])
        change.record(kind, experiment=name, revision=catalog.tests[name].revision, change=said)
        end_stale_rulings(change, intent.actor, only=name)
    return catalog.tests[name], changes


async def end_test(rollout: Rollout, name: str, intent: Intent, *, switch_to: str | None = None) -> str:
    """Returns what callers get from now on. The test's results stay.

    `switch_to` is a version, such as `support/v3`, that becomes its prompt's override in the same change.
    """
    async with rollout.change(intent) as change:
        if name not in change.catalog.unsupported:
            await change.check_revision(name)
        alias = stored_test(change.catalog, name).alias
        await change.store(change.catalog.stored.without_test(name))
        if switch_to:
            await change.override(*switch_to.split("/", 1))
        afterwards = _describe_alias(change.catalog, alias)
        _record_end(change, name, afterwards)
    return afterwards


def with_test(
    catalog: Catalog,
    name: str,
    alias: str,
    keys: object,
    author: str = "",
    reason: str = "",
    *,
    replaces: str | None = None,
) -> Catalog:
    """The catalog that `put_test` would leave, which is `catalog` itself if that has the same test."""
    _refuse_if_declared(catalog, name)
    stored = catalog.stored.without_test(stored_test(catalog, replaces).name) if replaces else catalog.stored
    _refuse(_name_findings(name=name, alias=alias))
    findings, key = Findings(), (*TESTS, name)
    spec = parse_settings(keys, AbTest, findings, at=key)
    test = StoredTest(name=name, alias=alias, spec=spec, author=author, reason=reason)
    if any(findings):  # an invalid test cannot join a catalog, but its valid parts can be checked
        validate_stored_test(catalog.config, test, findings)
        _refuse(findings.within(key))
    current = catalog.stored.tests.get(name)
    if current and (current.alias, current.spec) == (alias, spec) and replaces in (None, name):
        _refuse(catalog.unsupported.get(name, ()))
        return catalog
    _refuse_if_taken(stored, name, alias)
    changed = catalog.with_stored(stored.with_test(test))
    _refuse(changed.unsupported.get(name, ()))
    return changed


def _describe_alias(catalog: Catalog, alias: str) -> str:
    """What its callers get with no test, whichever variant was promoted."""
    declared, prompt = catalog.config.settings.ai.models.get(alias), catalog.prompt_of.get(alias)
    model = (
        f"the model {declared.provider_model}" if declared and declared.provider_model else "its own model"
    )
    with_prompt = f"the prompt {prompt.reference}" if prompt else "no prompt from abgate"
    return f"Every caller of {alias} gets {model} with {with_prompt}, as the config has it."


def _record_end(change: Change, name: str, afterwards: str) -> None:
    change.record("test_ended", experiment=name, change=afterwards)
    if name not in change.catalog.tests:
        end_stale_rulings(change, change.intent.actor, only=name)


def _describe_variants(catalog: Catalog, name: str) -> str:
    return ", ".join(
        f"{each.name} ({each.spec.model}{f' with {each.prompt.reference}' if each.prompt else ''})"
        for each in catalog.tests[name].variants
    )


def stored_test(catalog: Catalog, name: str) -> StoredTest:
    if name not in catalog.unsupported:
        catalog.test(name)
        _refuse_if_declared(catalog, name)
    return catalog.stored.tests[name]


def _refuse_if_declared(catalog: Catalog, name: str) -> None:
    if name in catalog.declared.experiments.ab_tests:
        raise ConflictError(f"the test {name!r} is in the config; change or remove it there, and reload")


def _refuse_if_taken(stored: Stored, name: str, alias: str) -> None:
    for other in stored.tests.values():
        if other.alias == alias and other.name != name:
            raise ConflictError(f"the test {other.name!r} splits {alias!r} already; end or change that one")
    if len(stored.tests.keys() | {name}) > MAX_TESTS:
        raise InputError(f"the store holds at most {MAX_TESTS:,} running tests; end one first")


def _checked_version(name: str, version: str, system: str, variables: Mapping[str, str]) -> PromptVersion:
    findings = Findings()
    text = parse_settings({"system": system, "variables": variables}, PromptVersion, findings)
    if "/" in name:
        findings.add(("name",), "a prompt's name cannot hold '/', which sets off its version")
    if not system.strip():
        findings.add(("system",), "must not be empty")
    if _size(text) > MAX_PROMPT:
        findings.add(("system",), f"must be at most {MAX_PROMPT:,} characters long, with its variables")
    _refuse([*_name_findings(name=name, version=version), *findings])
    return text


def _size(text: PromptVersion | StoredVersion) -> int:
    return len(text.system) + sum(len(name) + len(value) for name, value in text.variables.items())


def _name_findings(**names: str) -> Iterable[Finding]:
    for field, name in names.items():
        try:
            values.scalar(name, Name)
        except values.UnusableError as error:
            yield (field,), str(error)


def _refuse(findings: Iterable[Finding]) -> None:
    if problems := [Problem("", None, key, message) for key, message in findings]:
        raise ConfigError(problems)
