"""A simulated provider for tests, demos, benchmarks and authors of scorers and hooks."""

from abgate.testing.provider import Received, Scripted, SimulatedProvider

__all__ = ["Received", "Scripted", "SimulatedProvider"]
