"""`abgate serve`: the reverse proxy as one more host of the plugin, in one process or several."""
