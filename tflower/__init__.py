"""A compiler from TensorFlow graphs to native code."""
