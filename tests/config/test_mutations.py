"""Whatever is done to a config, it is refused with ConfigError, or it can serve."""

import datetime
import random
from copy import deepcopy

import pytest
import yaml

from abgate.catalog import resolved
from abgate.config.problems import ConfigError
from abgate.config.routing import build_access, keyless_providers
from abgate.config.schema import config_schema
from tests.config.example import SECRET, edited

VALID = yaml.safe_load(edited("expected: no", "expected: 'no'"))
VALID["ai"]["experiments"]["metrics"] = {"resolved": {}}
VALID["ai"]["experiments"]["ab_tests"]["tone"] |= {
    "goal": {"not_worse_by": "5%", "saves": "latency"},
    "exposure": {"steps": [0.1, 1]},
    "guardrails": {"max_cost_ratio": 2, "max_harm": {"resolved": "10%"}},
}
DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
REMOVED, RENAMED = object(), object()
CYCLE = {}
CYCLE["a"] = CYCLE["b"] = CYCLE
ODD = [
    *(REMOVED, RENAMED, None, True, 0, -1, 0.5, 1e-320, 1e308, 10**400, float("nan"), float("inf")),
    *(
        "",
        " ",
        "no",
        "x" * 5000,
        "a\nb",
        "\0",
        "\x1b[2J",
        "日本",
        "/",
        "~nobody",
        "{{x}}",
        "${",
        "${LOCAL_KEY}x",
    ),
    *("chat", "small", "support", "regex", "gateway", "http://[", "http://h:99999", "a:b", "//", "9" * 5000),
    *([], [None], [[]], ["x"], [{}], {}, {"x": None}, {"": {}}, {"x": {"y": []}}, {1: 2, None: 3}),
    *(datetime.date(2024, 2, 29), b"\xff", {"a", "b"}, CYCLE),
]
ONLY_IN_PYTHON = ["\ud800", {"\ud800": 1}, 10**5000, {10**5000: 1}, object(), ("x",), {("a", "b"): 1}, 1j]
MODES = [{}, {"embedded": True}, {"embedded": True, "host_calls_models": True}]


def keys(node, schema, key=()):
    """Every key that the example gives, and every key that the schema allows beside them."""
    schema = schema if isinstance(schema, dict) else {}
    schema = next((each for each in schema.get("anyOf", ()) if "$ref" in each), schema)
    if "$ref" in schema:
        schema = config_schema()["$defs"][schema["$ref"].rpartition("/")[2]]
    known = schema.get("properties", {})
    if isinstance(node, list):
        children = [(index, item, schema.get("items")) for index, item in enumerate(node)]
    elif isinstance(node, dict):
        other = schema.get("additionalProperties")
        children = [(name, node.get(name), known.get(name, other)) for name in {**node, **known}]
    else:
        children = []
    for step, child, part in children:
        yield (*key, step)
        yield from keys(child, part, (*key, step))


KEYS = list(keys(VALID, config_schema()))


def mutate(tree, key, value):
    *way, last = key
    for step in way:
        tree = tree[step]
    if value is not REMOVED and value is not RENAMED:
        tree[last] = value
    elif isinstance(tree, list) or last in tree:
        taken = tree.pop(last)
        if value is RENAMED and isinstance(tree, dict):
            tree[last + "x"] = taken


def assert_serves(config):
    ai = config.settings.ai
    build_access(config.settings.gateway)
    keyless_providers(ai)
    tests = resolved.resolve(config, {}, {}).test_of if ai.experiments else {}
    assert all(test.revision for test in tests.values())
    for name in ai.models:
        alias = tests[name].split.pick("key").spec.model if name in tests else name
        chain = config.routes.chain(alias, "key")
        assert chain or config.embedded
        assert all(target.provider.urls for target in chain)


def loads(load, changes, as_yaml, mode):
    tree = deepcopy(VALID)
    for key, value in sorted(changes, key=lambda change: len(change[0]), reverse=True):
        mutate(tree, key, value)
    try:
        config = load(yaml.dump(tree, Dumper=DUMPER, sort_keys=False) if as_yaml else tree, **mode)
    except ConfigError as error:
        assert SECRET not in str(error)
        assert all(str(each).isprintable() and len(str(each)) < 12_000 for each in error.problems)
        assert not as_yaml or all(each.line for each in error.problems)
        return False
    assert_serves(config)
    return True


@pytest.mark.parametrize("as_yaml", [True, False])
def test_odd_values_at_every_key(load, as_yaml):
    draw = random.Random(as_yaml)
    values = ODD if as_yaml else ODD + ONLY_IN_PYTHON
    outcomes = [
        loads(load, [(key, value)], as_yaml, mode)
        for key in KEYS
        for mode in MODES
        for value in draw.sample(values, 1 if as_yaml else 2)
    ]
    assert 0.05 < sum(outcomes) / len(outcomes) < 0.95


def test_several_odd_values_at_once(load):
    draw = random.Random(2)
    values = [value for value in ODD if value is not REMOVED and value is not RENAMED]
    outcomes = {
        loads(load, [(key, draw.choice(values)) for key in draw.sample(KEYS, 3)], False, draw.choice(MODES))
        for _ in range(400)
    }
    assert outcomes == {True, False}
