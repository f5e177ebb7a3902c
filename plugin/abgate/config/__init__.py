"""The config: YAML, then its JSON Schema, then cross-checks, then frozen settings."""
