"""Core IR as StableHLO: rewrites into the forms that it has, then a printer. `passes/stablehlo.py` runs them."""
