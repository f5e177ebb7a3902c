"""Every file of rows that a user brings or gets."""
