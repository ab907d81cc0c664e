"""The table of ops, and the helpers that lowerings of every family use."""
