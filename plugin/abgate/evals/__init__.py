"""Cases, and a run from its start to its stored results."""
