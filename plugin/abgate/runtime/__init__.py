"""One process's parts, wired together: the store, the writer, the rollout and the periodic jobs."""
