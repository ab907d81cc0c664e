"""Ops whose work the host does: input pipelines, files, checkpoints and printing."""
