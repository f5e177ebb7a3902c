"""Reading the examples out of the docs, and running them. It is a pytest plugin, for the fixture `folder`."""

import ast
import asyncio
import os
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def merged(base, over):
    both_are_mappings = isinstance(base, dict) and isinstance(over, dict)
    return {**base, **{key: merged(base.get(key), over[key]) for key in over}} if both_are_mappings else over


async def shell(script, cwd, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = await asyncio.create_subprocess_exec(
        *("bash", "-ec", script),
        cwd=cwd,
        env={**os.environ, "PATH": path, "no_proxy": "*", **environment},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0 and '{"error"' not in output, output
    return output


def at(gateway, text):
    return re.sub(r"(http://127\.0\.0\.1|localhost):8080", gateway.url, text)


async def run_python(text, names):
    running = eval(compile(text, "<docs>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    return running and await running


@pytest.fixture
def folder(tmp_path, monkeypatch, provider):
    """It holds the files that the examples name, and OpenAI is the simulated provider."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    for name in ("tickets.csv", "questions.csv", "cases.csv"):
        Path(name).write_text("text,question,labels,priority,team,expected\nHelp!,Why?,Bug,P1,sales,Yes\n")
    Path("prompts").mkdir()
    for name in ("prompts/support-v2.txt", "prompt.txt", "old.txt", "new.txt"):
        Path(name).write_text("Be brief.")
    Path("checks.py").write_text("\n".join(blocks("scorers", "python")))
    return tmp_path
