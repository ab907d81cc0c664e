"""Kernels for CPUs: vector loops, register tiles, and tasks for the thread pool."""
