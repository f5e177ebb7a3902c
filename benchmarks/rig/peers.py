"""The gateways that abgate is measured against. Each stays on loopback and sends no telemetry."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import yaml

from benchmarks.rig.gateways import HOSTS, Gateway
from benchmarks.rig.processes import GATEWAY_CORE, peer, serving
from benchmarks.rig.workloads import PROMPTS, PROVIDER_KEY, PROVIDER_MODEL, Caller

_TENSORZERO = """
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false

[models.small]
routing = ["canned"]

[models.small.providers.canned]
type = "openai"
model_name = "{model}"
api_base = "{url}/v1"
api_key_location = "env::PROVIDER_KEY"

[functions.chat]
type = "chat"
"""
_TENSORZERO_VARIANT = """
[functions.chat.variants.{name}]
type = "chat_completion"
model = "small"
weight = 0.5
templates.system.path = "{name}.txt"
"""
_LITELLM_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def tensorzero(provider_url: str) -> Iterator[Gateway]:
    """It splits and adds the prompt, but records nothing."""
    with TemporaryDirectory() as folder:
        text = _TENSORZERO.format(model=PROVIDER_MODEL, url=provider_url)
        for name, prompt in PROMPTS.items():
            Path(folder, f"{name}.txt").write_text(prompt)
            text += _TENSORZERO_VARIANT.format(name=name)
        config = Path(folder, "tensorzero.toml")
        config.write_text(text)
        command = [peer("tensorzero"), HOSTS / "tensorzero_gateway.py", config]
        with serving(command, GATEWAY_CORE, {"PROVIDER_KEY": PROVIDER_KEY}) as server:
            yield Gateway(server, Caller("tensorzero::function_name::chat", root="/openai/v1"))


@contextmanager
def litellm(provider_url: str) -> Iterator[Gateway]:
    """It splits, and checks the caller's key, without which it does not start. It adds no prompt."""
    key = f"sk-{token_hex(32)}"
    target = {"model": f"openai/{PROVIDER_MODEL}", "api_base": f"{provider_url}/v1", "api_key": PROVIDER_KEY}
    models = [
        {"model_name": "chat", "litellm_params": {**target, "weight": 5}, "model_info": {"id": name}}
        for name in PROMPTS
    ]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory() as folder:
        config = Path(folder, "litellm.yaml")
        config.write_text(yaml.safe_dump({"model_list": models}))
        command = [peer("litellm", "litellm"), "--config", config, "--host", "127.0.0.1", "--port", port]
        with serving(command, GATEWAY_CORE, {**_LITELLM_OFFLINE, "LITELLM_MASTER_KEY": key}) as server:
            yield Gateway(server, Caller(key=key, brings_prompt=True))


@contextmanager
def bare_proxy(provider_url: str, *, uvloop: bool = False) -> Iterator[Gateway]:
    """With `uvloop`, it has the event loop that abgate has."""
    command = [sys.executable, HOSTS / "bare_proxy.py", provider_url, "uvloop" if uvloop else "asyncio"]
    with serving(command, GATEWAY_CORE) as server:
        yield Gateway(server, Caller(brings_prompt=True))
