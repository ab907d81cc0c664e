"""The graph that importers and `tflower.v1` fill."""
