"""The core dialect, and the NumPy-like functions that build it: `from tflower.compiler import core`."""

# isort: skip_file
# fmt: off
from tflower.compiler.core import complex_math, dialect
from tflower.compiler.core.checks import Condition, agree, normalize_axis, require, require_rank, same_size
from tflower.compiler.core.control import cond, for_loop, when, while_loop
from tflower.compiler.core.elementwise import (
    abs_, acos, acosh, add, apply, as_values, asin, asinh, atan, atan2, atanh, bitcast, bitwise_and, bitwise_or,
    bitwise_xor, broadcast_all, ceil, choose, clamp, complex_, conjugate, convert, cos, cosh, divide, equal, erf, erfc,
    exp, expm1, floor, floor_divide, floor_mod, imag, invert, is_nan, larger, less, less_equal, lgamma, log, log1p,
    logistic, maximum, minimum, multiply, negate, not_equal, philox, popcount, power, real, remainder, round_, select,
    shift_left, shift_right, sin, sinh, smaller, smear, sqrt, subtract, tan, tanh, uniform_value, widen,
)
from tflower.compiler.core.emission import as_dim, constant
from tflower.compiler.core.movement import (
    broadcast, broadcast_shapes, broadcast_to, concat, conform, expand_dims, flatten, full, gather, iota, move_axis,
    pad, pick, product, replaced, reshape, reverse, slice_, slice_axis, stack, transpose, update, window, zeros,
)
from tflower.compiler.core.reductions import argsort, dot, reduce, require_in_range, scan, scatter
from tflower.compiler.core.sizes import (
    NeedsConstant, dim, dims, known, scalar, static, static_int, static_ints, vector,
)
from tflower.compiler.core.state import (
    Contents, box, callback, contents, element_shape, entropy, host_call, list_copy, list_get, list_has, list_new,
    list_resize, list_set, list_size, refine, updating, variable,
)
from tflower.compiler.core.strings import from_string, string_compare, string_size, string_word, substring, to_string

__all__ = [
    "Condition", "Contents", "NeedsConstant", "abs_", "acos", "acosh", "add", "agree", "apply", "argsort", "as_dim",
    "as_values", "asin", "asinh", "atan", "atan2", "atanh", "bitcast", "bitwise_and", "bitwise_or", "bitwise_xor",
    "box", "broadcast", "broadcast_all", "broadcast_shapes", "broadcast_to", "callback", "ceil", "choose", "clamp",
    "complex_", "complex_math", "concat", "cond", "conform", "conjugate", "constant", "contents", "convert", "cos",
    "cosh", "dialect", "dim", "dims", "divide", "dot", "element_shape", "entropy", "equal", "erf", "erfc", "exp",
    "expand_dims", "expm1", "flatten", "floor", "floor_divide", "floor_mod", "for_loop", "from_string", "full",
    "gather", "host_call", "imag", "invert", "iota", "is_nan", "known", "larger", "less", "less_equal", "lgamma",
    "list_copy", "list_get", "list_has", "list_new", "list_resize", "list_set", "list_size", "log", "log1p", "logistic",
    "maximum", "minimum", "move_axis", "multiply", "negate", "normalize_axis", "not_equal", "pad", "philox", "pick",
    "popcount", "power", "product", "real", "reduce", "refine", "remainder", "replaced", "require", "require_in_range",
    "require_rank", "reshape", "reverse", "round_", "same_size", "scalar", "scan", "scatter", "select", "shift_left",
    "shift_right", "sin", "sinh", "slice_", "slice_axis", "smaller", "smear", "sqrt", "stack", "static", "static_int",
    "static_ints", "string_compare", "string_size", "string_word", "substring", "subtract", "tan", "tanh", "to_string",
    "transpose", "uniform_value", "update", "updating", "variable", "vector", "when", "while_loop", "widen", "window",
    "zeros",
]
