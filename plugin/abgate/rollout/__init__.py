"""The only writer of runtime state: overrides, promotions, pauses, reloads and the next snapshot."""
