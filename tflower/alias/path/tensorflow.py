"""What `import tensorflow` finds once this folder is on Python's path. It puts tflower's modules in its own place."""

from tflower.alias import old_libraries
from tflower.v1 import disable_v2_behavior
from tflower.v1.alias.views import take_over

old_libraries.restore_dropped_names()
disable_v2_behavior()
take_over()
