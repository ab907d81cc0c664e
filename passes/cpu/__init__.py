"""Passes that fit the work to a CPU's registers, caches and threads."""
