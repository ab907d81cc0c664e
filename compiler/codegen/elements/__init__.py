"""The elements of a kernel: their indices, and their values in registers."""
