"""The Python functions that add ops to a graph."""
