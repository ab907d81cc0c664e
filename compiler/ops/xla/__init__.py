"""XLA's operations. Each is lowered once, for TensorFlow's `Xla*` ops and for StableHLO."""
