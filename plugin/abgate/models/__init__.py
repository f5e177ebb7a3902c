"""abgate's own calls to models: the client, retries, concurrency and prices."""
