"""Elementwise arithmetic, special functions and reductions."""
