"""From a model file or a Python program to a module of the `tf` dialect."""
