"""The only writer of runtime state: overrides, exposure, promotions, pauses, stored tests and reloads."""
