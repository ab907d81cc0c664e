"""File formats, graphs, ops, the IR and code generation. Internal."""
