"""The table of host ops, and the helpers that every family uses."""
