"""Core IR as StableHLO: rewrites into the forms that it has, then a printer. `driver/stablehlo.py` runs them."""
