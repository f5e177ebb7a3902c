"""Verdicts, promotions, guardrails and their statistics: pure functions, no I/O."""
