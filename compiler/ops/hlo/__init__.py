"""The `hlo` dialect: the ops of StableHLO and CHLO, and the custom calls that JAX writes, under their own names."""
