"""What happens to a live request: prompts, the split, the two hooks, shadows."""
