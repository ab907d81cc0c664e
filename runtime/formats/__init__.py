"""TensorFlow's encodings of tensors, checkpoints and records."""
