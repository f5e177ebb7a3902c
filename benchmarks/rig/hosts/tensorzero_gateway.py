"""TensorZero's Rust gateway, as its Python package starts it. The interpreter only waits."""

import signal
import sys
from urllib.parse import urlsplit

from tensorzero.tensorzero import _start_http_gateway

gateway = _start_http_gateway(
    config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
)
print(f"serving on http://{urlsplit(gateway.base_url).netloc}")
signal.pause()
