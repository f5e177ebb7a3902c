"""What the gateway benchmarks share: a provider, the contenders, the load and the tables."""
