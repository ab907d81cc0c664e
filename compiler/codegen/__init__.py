"""Core IR to machine code."""
