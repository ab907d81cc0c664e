"""StableHLO as a way in: MLIR's text, or its serialised form, as a module of the `hlo` dialect."""
