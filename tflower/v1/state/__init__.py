"""Variables, their scopes and initializers, and lookup tables."""
