"""Graphs, composite tensors, and what the functions for ops are made with."""
