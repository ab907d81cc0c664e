"""Lowering to the core dialect, and the rewrites that suit every device."""
