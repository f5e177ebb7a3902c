"""A simulated provider for tests, demos, benchmarks and authors of scorers and hooks."""

from abgate.testing.provider import Received, SimulatedProvider
from abgate.testing.script import Scripted

__all__ = ["Received", "Scripted", "SimulatedProvider"]
