"""What counts as a unit, an error, a rating or an outcome, and the sums that follow. No I/O."""
