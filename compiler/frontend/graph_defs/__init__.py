"""From a GraphDef to a Graph, and back."""
