"""What `import tensorflow` finds once this folder is on Python's path. It puts tflower's modules in its own place."""

from tflower.alias.old_numpy import restore_dropped_names
from tflower.v1.alias.views import take_over

restore_dropped_names()
take_over()
