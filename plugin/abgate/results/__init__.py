"""The read side: stored evidence as results and verdicts. Nothing here changes any state."""
