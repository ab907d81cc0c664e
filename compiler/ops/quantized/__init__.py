"""Quantised tensors, and the layers that take them."""
