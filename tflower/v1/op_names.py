"""What the array and math ops add to `tf`. Here alone they take the names of Python's own functions."""

# ruff: noqa: F403
from tflower.v1 import arrays, elementwise
from tflower.v1 import bitwise as bitwise
from tflower.v1 import debugging as debugging
from tflower.v1 import linalg as linalg
from tflower.v1 import manip as manip
from tflower.v1 import math as math
from tflower.v1 import sets as sets
from tflower.v1 import signal as signal
from tflower.v1 import sparse as sparse
from tflower.v1 import spectral as spectral
from tflower.v1 import strings as strings
from tflower.v1.arrays import *
from tflower.v1.debugging import *
from tflower.v1.elementwise import *
from tflower.v1.indexing import *
from tflower.v1.old_names import *
from tflower.v1.products import *
from tflower.v1.reductions import *
from tflower.v1.sparse_tensor import *

abs, pow, round, complex = elementwise.abs_, elementwise.pow_, elementwise.round_, elementwise.complex_
range, slice = elementwise.range_, arrays.slice_
