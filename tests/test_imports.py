"""The direction of imports."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A package may import itself and those before it. Modules that are not listed come first.
PACKAGES = """
    config datasets models scoring evidence decide catalog store compare evals loading traffic
    results rollout runtime webhooks reports admin plugin serve testing demo cli __init__ __main__
""".split()  # noqa: SIM905


def rank(module):
    top, package, *_ = *module.split("."), ""
    if top != "abgate":
        return -2
    return PACKAGES.index(package) if package in PACKAGES else -1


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


def test_only_the_rollout_package_writes_runtime_state():
    writes = {"abgate.store.state.write_state", "abgate.store.catalog.write_stored"}

    assert {module.rpartition(".")[0] for module, used in imports() if used in writes} == {"abgate.rollout"}


@pytest.mark.parametrize("package", ["abgate.evidence", "abgate.decide"])
def test_evidence_and_decisions_are_pure(package):
    used = {used.partition(".")[0] for module, used in imports() if module.startswith(package)}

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
