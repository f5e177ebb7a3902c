"""`abgate demo`: a whole experiment in a few seconds, through the same routes that users call."""
