"""Variables and lists, and the ops that pass any value on."""
