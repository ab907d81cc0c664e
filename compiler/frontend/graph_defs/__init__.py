"""From a GraphDef to a Graph."""
