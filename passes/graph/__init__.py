"""Passes that serve both dialects, and that `OptimizerOptions` governs."""
