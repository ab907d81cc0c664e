"""Example and SequenceExample protos."""
