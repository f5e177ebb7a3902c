"""The scorer protocol, discovery, isolation, the built-in scorers and the judge."""
