"""What variables, randomness, tables and training add to `tf`."""

# ruff: noqa: F403
from tflower.v1 import initializers as initializers
from tflower.v1 import io as io
from tflower.v1 import lookup as lookup
from tflower.v1 import random as random
from tflower.v1 import saved_model as saved_model
from tflower.v1 import train as train
from tflower.v1.assignment import *
from tflower.v1.io import *
from tflower.v1.variable_scopes import *
from tflower.v1.variables import *

zeros_initializer, ones_initializer = initializers.zeros, initializers.ones
constant_initializer, orthogonal_initializer = initializers.constant, initializers.orthogonal
random_uniform_initializer, random_normal_initializer = initializers.random_uniform, initializers.random_normal
truncated_normal_initializer = initializers.truncated_normal
glorot_uniform_initializer, glorot_normal_initializer = initializers.glorot_uniform, initializers.glorot_normal
variance_scaling_initializer = initializers.variance_scaling
uniform_unit_scaling_initializer = initializers.uniform_unit_scaling

random_uniform, random_normal, truncated_normal = random.uniform, random.normal, random.truncated_normal
random_shuffle, multinomial = random.shuffle, random.multinomial
random_gamma, random_poisson = random.gamma, random.poisson
set_random_seed, get_seed = random.set_random_seed, random.get_seed
tables_initializer = initialize_all_tables = lookup.tables_initializer
