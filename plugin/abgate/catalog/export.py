"""The config's file with the stored versions and tests written into it."""

from collections.abc import Iterator
from typing import Any

from abgate.catalog.resolved import Catalog
from abgate.catalog.stored import StoredTest, usable_versions
from abgate.config.settings import BASE_SUFFIX, Alias, PromptVersion
from abgate.config.tree import to_tree

Tree = dict[str, Any]


def effective_tree(catalog: Catalog, file: Tree) -> Tree:
    """`file` is the config as it was typed, so that `${NAME}` stays as it is."""
    tree: Tree = _copy(file)
    if catalog.declared.settings.ai.experiments is None:
        return tree
    tests = catalog.merged.stored_tests.values()
    for each in usable_versions(catalog.declared, catalog.stored.versions):
        prompt = _section(tree, "ai", "experiments", "prompts", each.prompt_name)
        text = PromptVersion(system=each.system, variables=each.variables)
        _section(prompt, "versions").setdefault(each.version, to_tree(text))
        prompt.setdefault("active", catalog.prompts.declared[each.prompt_name].active)
    for test in tests:
        _section(tree, "ai", "experiments", "ab_tests")[test.name] = to_tree(test.spec)
    for test in tests:
        _give_alias_to_test(catalog, tree, test)
    return tree


def _give_alias_to_test(catalog: Catalog, tree: Tree, test: StoredTest) -> None:
    """Point an alias at its test. It can then have no route of its own, so that moves to a new alias."""
    aliases, experiments = _section(tree, "ai", "models"), _section(tree, "ai", "experiments")
    entry = _section(aliases, test.alias)
    hosts_keys = {key: value for key, value in entry.items() if key not in Alias.__struct_fields__}
    aliases[test.alias] = {**hosts_keys, "ab_test": test.name}
    declared = catalog.declared.settings.ai.models.get(test.alias, Alias())
    if declared.provider or declared.canary:
        base = test.alias + BASE_SUFFIX
        while base in aliases:
            base += BASE_SUFFIX
        for holder, key in list(_alias_references(experiments)):
            if holder.get(key) == test.alias:
                holder[key], aliases[base] = base, entry
    elif declared.prompt:  # the alias is routed elsewhere, and only its prompt has to move
        for holder in _callers(experiments):
            if holder.get("model") == test.alias:
                holder.setdefault("prompt", declared.prompt)


def _callers(experiments: Tree) -> list[Tree]:
    """The variants and the evals, which get their alias's prompt unless they name one."""
    variants = [each for test in _members(experiments, "ab_tests") for each in _members(test, "variants")]
    return [*variants, *_members(experiments, "evals")]


def _alias_references(experiments: Tree) -> Iterator[tuple[Tree, str]]:
    """Each mapping that may name an alias, with the key under which it would."""
    tests, evals = _members(experiments, "ab_tests"), _members(experiments, "evals")
    cases = [case for spec in evals for case in _members(spec, "golden_set")]
    rules = [rule for test in tests for rule in _members(test, "online_scores")]
    rules += [rule for holder in (*evals, *cases) for rule in _members(holder, "scores")]
    yield from ((holder, "model") for holder in _callers(experiments))
    for holder in (experiments, *cases, *rules):
        yield (holder["judge"], "model") if isinstance(holder.get("judge"), dict) else (holder, "judge")


def _members(holder: Tree, key: str) -> list[Tree]:
    members = holder.get(key) or ()
    return [
        each
        for each in (members.values() if isinstance(members, dict) else members)
        if isinstance(each, dict)
    ]


def _section(tree: Tree, *path: str) -> Tree:
    for key in path:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    return tree


def _copy(node: Any) -> Any:
    """What a YAML anchor shared becomes separate, so that each part can be changed alone."""
    if isinstance(node, dict):
        return {key: _copy(value) for key, value in node.items()}
    return [_copy(item) for item in node] if isinstance(node, list) else node
