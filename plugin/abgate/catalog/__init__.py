"""The prompts, tests, metrics and evals in effect, and their validator."""
