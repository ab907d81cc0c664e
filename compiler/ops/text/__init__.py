"""Strings, hashes, lookup tables and Example protos."""
