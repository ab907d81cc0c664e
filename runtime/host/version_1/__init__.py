"""Host ops that serve only the libraries and IR text of format version 1, which call them by token.

The compiler no longer emits any of them: their ops are native code. Nothing outside this folder imports it.
"""
