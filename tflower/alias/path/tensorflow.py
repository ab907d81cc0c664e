"""What `import tensorflow` finds once this folder is on Python's path. It puts tflower's modules in its own place."""

from tflower.v1.alias.views import take_over

take_over()
