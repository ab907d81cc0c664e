"""Host ops on strings, lookup tables and Example protos."""
