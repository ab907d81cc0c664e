"""Products of matrices, factorisations and solvers."""
