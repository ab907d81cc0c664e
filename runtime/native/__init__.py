"""Loading native code, calling it, and answering its callbacks."""
