"""The direction of imports."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A module may import its own layer and those above it. The longest matching name gives its layer.
LAYERS = [
    "abgate_hooks",
    "abgate_hooks.proxy",
    "abgate.calls abgate.errors abgate.files abgate.fingerprint abgate.loop abgate.pacing abgate.template",
    "abgate.config.settings abgate.config.problems abgate.config.document abgate.pricing",
    "abgate.decide",
    "abgate.evals",
    "abgate.config",  # it checks evals
    "abgate.client",
    "abgate.store",
    "abgate.traffic",
    "abgate.control",
    "abgate.reports",
    "abgate.evals.compare",  # it prints a report
    "abgate.admin",
    "abgate.plugin",
    "abgate.serve",
    "abgate.testing",
    "abgate.demo",
    "abgate.cli abgate",
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def rank(module):
    names = [name for name in RANKS if f"{module}.".startswith(f"{name}.")]
    return RANKS[max(names, key=len)] if names else -1


def imports():
    for top in ("hooks", "plugin"):
        for path in (ROOT / top).rglob("*.py"):
            module = ".".join(path.relative_to(ROOT / top).with_suffix("").parts)
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom):
                    yield from ((module, f"{node.module}.{name.name}") for name in node.names)
                elif isinstance(node, ast.Import):
                    yield from ((module, name.name) for name in node.names)


def test_imports_go_one_way():
    assert [(module, used) for module, used in imports() if rank(used) > rank(module)] == []


def test_decisions_are_pure():
    used = {used.partition(".")[0] for module, used in imports() if module.startswith("abgate.decide")}

    assert not used & {"asyncio", "aiohttp", "os", "pathlib", "random", "socket", "sqlite3", "time"}


@pytest.mark.parametrize(
    ("module", "unneeded"),
    [
        ("abgate.cli", {"aiohttp", "msgspec", "yaml"}),
        ("abgate.cli.compare", {"aiohttp", "jinja2", "yaml"}),
        ("abgate.serve.gateway", {"asyncpg", "jinja2", "jsonschema", "regex", "rich"}),
    ],
)
def test_a_command_loads_only_the_libraries_that_it_needs(module, unneeded):
    code = f"import sys, {module}; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    assert module in loaded.split() and not unneeded & set(loaded.split())
