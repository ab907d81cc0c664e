"""The ops on text that are not native code."""
