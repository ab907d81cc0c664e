"""Ops that make tensors, move their elements or choose among them."""
