"""Regular expressions, in RE2's syntax and with its answers."""
