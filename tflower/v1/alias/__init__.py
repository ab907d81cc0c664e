"""The modules named `tensorflow.*`, and what only the private ones among them hold."""
