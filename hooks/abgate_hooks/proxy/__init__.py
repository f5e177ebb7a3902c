"""The reverse proxy: aliases, failover, canaries, callers' keys and the provider client."""
