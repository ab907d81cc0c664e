"""cuDNN keeps all the parameters of a recurrent network in one vector. This is its layout, and the ops that convert it.

A *sweep* is one layer in one direction. The vector has every sweep's matrices, and then every sweep's biases. A sweep
has a matrix [units, inputs] for each gate, then one [units, outputs] for each gate, and then perhaps a projection
[outputs, units]. Its biases are two sets as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.array.joining import pieces
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import DType

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
DIRECTIONS = {"unidirectional": 1, "bidirectional": 2}
_INPUT_MODES = ("linear_input", "skip_input", "auto_select")


class Weights(NamedTuple):
    """A sweep's, with its gates joined. What it lacks is empty."""

    input: Value
    recurrent: Value
    projection: Value
    input_bias: Value
    recurrent_bias: Value


def chosen(name: str, value: str, choices: Any) -> str:
    core.require(value in choices, "'{}' must be one of {}, but is '{}'", name, ", ".join(choices), value)
    return value


@dataclass(frozen=True)
class Layout:
    gates: int
    layers: int
    directions: int
    units: Dim
    features: Dim
    projection: int  # Zero if there is none.
    skips_input: bool  # Whether the first layer adds its input to each gate as it is.

    @classmethod
    def of(
        cls, layers: int, units: Dim, features: Dim, rnn_mode: str, input_mode: str, direction: str, num_proj: int
    ) -> "Layout":
        gates = GATES[chosen("rnn_mode", rnn_mode, GATES)]
        core.require(layers > 0, "There must be at least one layer")
        core.require((units > 0) & (features > 0), "There must be units and inputs, not {} and {}", units, features)
        core.require(num_proj == 0 or (num_proj > 0 and rnn_mode == "lstm"), "Only an LSTM can have a projection")
        skips = chosen("input_mode", input_mode, _INPUT_MODES) == "skip_input"
        if input_mode == "auto_select":
            skips = len(set(core.static_ints(core.vector([units, features]), "The sizes for auto_select"))) == 1
        if skips:
            core.agree([features], [units], "skip_input needs as many inputs as units, but there are {} and {}")
        return cls(
            gates, layers, DIRECTIONS[chosen("direction", direction, DIRECTIONS)], units, features, num_proj, skips
        )

    @property
    def outputs(self) -> Dim:
        return self.projection or self.units

    @property
    def sweeps(self) -> int:
        return self.layers * self.directions

    def inputs(self, sweep: int) -> Dim:
        """The columns of a sweep's input matrices."""
        return self.directions * self.outputs if sweep >= self.directions else 0 if self.skips_input else self.features

    def canonical_shapes(self) -> tuple[list[Shape], list[Shape]]:
        """Those of the matrices and of the biases, with each gate by itself."""
        matrices: list[Shape] = []
        for sweep in range(self.sweeps):
            matrices += [
                (self.units, columns) for columns in (self.inputs(sweep), self.outputs) for _ in range(self.gates)
            ]
            matrices += [(self.projection, self.units)] if self.projection else []
        return matrices, [(self.units,)] * (2 * self.gates * self.sweeps)

    def split(self, params: Value) -> list[Weights]:
        rows = self.gates * self.units
        shapes: list[Shape] = []
        for sweep in range(self.sweeps):
            shapes += [(rows, self.inputs(sweep)), (rows, self.outputs), (self.projection, self.units)]
        parts = _cut(params, shapes + [(rows,)] * (2 * self.sweeps))
        matrices, biases = parts[: len(shapes)], parts[len(shapes) :]
        return [Weights(*matrices[3 * n : 3 * n + 3], *biases[2 * n : 2 * n + 2]) for n in range(self.sweeps)]


def joined(sweeps: Sequence[Weights]) -> Value:
    """The inverse of `Layout.split`."""
    parts = [x for weights in sweeps for x in weights[:3]] + [x for weights in sweeps for x in weights[3:]]
    return core.concat([core.flatten(part) for part in parts])


def _cut(params: Value, shapes: Sequence[Shape]) -> list[Value]:
    sizes = [core.product(shape) for shape in shapes]
    params = core.conform(params, [sum(sizes)], "The parameters have the shape {}, but this network needs {}")
    return [core.reshape(part, shape) for part, shape in zip(pieces(params, sizes), shapes)]


_SIZES = "num_layers: int32, num_units: int32, input_size: int32"
_SCALARS = (0, 0, 0)


def _stated(sizes: Sequence[Value], *settings: Any) -> Layout:
    return Layout.of(
        core.static_int(sizes[0], "The number of layers"), core.dim(sizes[1]), core.dim(sizes[2]), *settings
    )


@op("CudnnRNNParamsSize", f"{_SIZES} -> params_size: S", ranks=_SCALARS)
def params_size(
    *sizes: Value,
    S: DType,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int = 0,
) -> Value:
    matrices, biases = _stated(sizes, rnn_mode, input_mode, direction, num_proj).canonical_shapes()
    return core.vector([sum(map(core.product, matrices + biases))], S)


def _require_counts(shapes: tuple[list[Shape], list[Shape]], counts: Sequence[int]) -> None:
    message = "The numbers of matrices and biases are {}, but this network has {}"
    core.agree(counts, [len(group) for group in shapes], message)


def to_canonical(
    *operands: Value,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int = 0,
    num_params: int = 0,
    num_params_weights: int = 0,
    num_params_biases: int = 0,
) -> list[Value]:
    matrices, biases = shapes = _stated(operands[:3], rnn_mode, input_mode, direction, num_proj).canonical_shapes()
    _require_counts(shapes, [num_params or num_params_weights, num_params or num_params_biases])
    return _cut(operands[3], matrices + biases)


def from_canonical(
    *operands: Any,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int = 0,
) -> Value:
    """As in TensorFlow, only the sizes of the matrices must be right."""
    *sizes, matrices, biases = operands
    shapes = _stated(sizes, rnn_mode, input_mode, direction, num_proj).canonical_shapes()
    _require_counts(shapes, [len(matrices), len(biases)])
    message = "A matrix or a bias has {} elements, but this network needs {}"
    parts = zip(matrices + biases, shapes[0] + shapes[1])
    return core.concat([core.conform(core.flatten(x), [core.product(shape)], message) for x, shape in parts])


for _version, _counts in (("", ("num_params",) * 2), ("V2", ("num_params_weights", "num_params_biases"))):
    _parts = "weights: {} * T, biases: {} * T".format(*_counts)
    op(f"CudnnRNNParamsToCanonical{_version}", f"{_SIZES}, params: T -> {_parts}", ranks=(*_SCALARS, 1))(to_canonical)
    op(f"CudnnRNNCanonicalToParams{_version}", f"{_SIZES}, {_parts} -> params: T", ranks=_SCALARS)(from_canonical)
