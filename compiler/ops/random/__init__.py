"""Random numbers, from TensorFlow's generator."""
