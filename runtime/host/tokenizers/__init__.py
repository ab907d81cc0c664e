"""The normalisers and tokenisers of TensorFlow Text."""
