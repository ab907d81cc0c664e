"""The vocabulary of lowerings that read, make and sort strings."""
