"""TensorFlow's file formats."""
