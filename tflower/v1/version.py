"""`tf.version`: that of the API, for programs that test it. `tflower.__version__` is tflower's own."""

__all__ = ["GIT_VERSION", "GRAPH_DEF_VERSION", "VERSION"]

VERSION = "1.15.0"
GIT_VERSION = f"v{VERSION}"
GRAPH_DEF_VERSION = 134
