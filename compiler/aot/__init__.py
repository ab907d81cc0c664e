"""Ahead-of-time compilation: libraries, their C interface and their header."""
