"""What `import tensorflow` finds once this folder is on Python's path. It puts tflower's modules in its own place."""

from tflower.alias.importer import take_over

take_over()
