"""The SSA container that both dialects share."""
