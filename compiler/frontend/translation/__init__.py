"""From a Graph, its feeds and its fetches to IR."""
