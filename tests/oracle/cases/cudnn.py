"""cuDNN's recurrent networks. TensorFlow has no kernels for them on a CPU, so it runs the same in other ops."""

import numpy as np
from notation import array, case, f32, f64, grid, i32, i64, means, op, values

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
TIMES, BATCH, UNITS = 3, 2, 3


def _parameters(mode, layers, directions, features, projection=0, dtype=f32):
    """For each layer and direction, its matrices and its biases, a gate at a time."""
    gates, outputs, sweeps = GATES[mode], projection or UNITS, []
    for number in range(layers * directions):
        inputs = features if number < directions else directions * outputs
        shapes = [(UNITS, inputs)] * gates + [(UNITS, outputs)] * gates + [(projection, UNITS)] * bool(projection)
        sweeps.append(
            ([values(shape, dtype, -1, 1) for shape in shapes], list(values((2 * gates, UNITS), dtype, -1, 1)))
        )
    return sweeps


def _canonical(sweeps):
    return [[part for sweep in sweeps for part in sweep[side]] for side in (0, 1)]


def _vector(sweeps):
    return np.concatenate([part.ravel() for side in _canonical(sweeps) for part in side])


def _step(mode, x, hidden, memory, matrices, biases):
    def mapped(n):
        source = x if n < GATES[mode] else hidden
        return op("AddV2", op("MatMul", source, matrices[n].T) if matrices[n].size else source, biases[n])

    def gate(n, squash="Sigmoid"):
        return op(squash, op("AddV2", mapped(n), mapped(n + GATES[mode])))

    if mode == "gru":
        candidate = op("Tanh", op("AddV2", mapped(2), op("Mul", gate(0), mapped(5))))
        return op("AddV2", candidate, op("Mul", gate(1), op("Sub", hidden, candidate))), memory
    if mode != "lstm":
        return gate(0, "Relu" if mode == "rnn_relu" else "Tanh"), memory
    memory = op("AddV2", op("Mul", gate(1), memory), op("Mul", gate(0), gate(2, "Tanh")))
    hidden = op("Mul", gate(3), op("Tanh", memory))
    return op("MatMul", hidden, matrices[8].T) if matrices[8:] else hidden, memory


def _unrolled(mode, x, hidden, memory, sweeps, directions, lengths):
    rows, lasts = list(x), []
    for layer in range(0, len(sweeps), directions):
        outputs = [[] for _ in rows]
        for number in range(layer, layer + directions):
            state = hidden[number], memory[number]
            for time in range(TIMES)[:: -1 if number > layer else 1]:
                is_alive = (time < lengths)[:, None]
                following = _step(mode, rows[time], *state, *sweeps[number])
                state = [op("SelectV2", is_alive, new, old) for new, old in zip(following, state)]
                outputs[time].append(op("Mul", following[0], is_alive.astype(x.dtype)))
            lasts.append(state)
        rows = [op("ConcatV2", *parts, 1) if parts[1:] else parts[0] for parts in outputs]
    return [op("Pack", *parts) for parts in (rows, *zip(*lasts))][: 3 if mode == "lstm" else 2]


def _network(version, mode, layers, directions, features=2, dtype=f32, **attrs):
    projection, count = attrs.get("num_proj", 0), layers * directions
    sweeps = _parameters(mode, layers, directions, 0 if "input_mode" in attrs else features, projection, dtype)
    x, lengths = values((TIMES, BATCH, features), dtype), array([2, 1] if version == "V3" else [TIMES] * 2)
    hidden, memory = values((count, BATCH, projection or UNITS), dtype), values((count, BATCH, UNITS), dtype)
    operands = [x, hidden, memory if mode == "lstm" else array(0, dtype), _vector(sweeps), lengths]
    wanted = _unrolled(mode, x, hidden, memory, sweeps, directions, lengths)
    if not attrs.get("time_major", True):
        operands[:3] = x.swapaxes(0, 1), *(state.reshape(BATCH, count, -1) for state in operands[1:3])
        wanted = [op("Transpose", wanted[0], [1, 0, 2]), *(op("Reshape", y, [BATCH, count, -1]) for y in wanted[1:])]
    attrs |= {"rnn_mode": mode, "direction": "bidirectional" if directions == 2 else "unidirectional"}
    run = op(f"CudnnRNN{version}", *operands[: 5 if version == "V3" else 4], **attrs)
    return means(case(*(run[n] for n in range(len(wanted)))), case(*wanted))


def networks():
    yield _network("", "rnn_relu", 2, 1)
    yield _network("V2", "rnn_tanh", 1, 2, dtype=f64, dropout=0.5)
    yield _network("V3", "gru", 2, 2, dropout=0.5, is_training=False)
    yield _network("V3", "lstm", 2, 1, num_proj=2, time_major=False)
    yield _network("", "lstm", 1, 1, UNITS, input_mode="auto_select")
    yield _network("", "gru", 1, 1, UNITS, input_mode="skip_input")


def gradients():
    """Those of the other networks are checked against finite differences."""
    sweeps = _parameters("lstm", 1, 1, 2)
    matrices, biases = _canonical(sweeps)
    x, hidden, memory = values((TIMES, BATCH, 2)), *values((2, 1, BATCH, UNITS))
    d_output, no_peepholes = values((TIMES, BATCH, UNITS)), np.zeros((3, UNITS), np.float32)
    kernel = np.hstack([np.vstack(matrices[:4]), np.vstack(matrices[4:])]).T
    block = (
        array(TIMES, i64),
        x,
        memory[0],
        hidden[0],
        kernel,
        *no_peepholes,
        np.hstack(biases[:4]) + np.hstack(biases[4:]),
    )
    run = op("BlockLSTMV2", *block)
    back = op("BlockLSTMGradV2", *block, *(run[n] for n in range(7)), 0 * d_output, d_output, use_peephole=False)
    d_kernel = op("SplitV", op("Transpose", back[3], [1, 0]), [2, UNITS], 1, num_split=2)
    d_params = op("ConcatV2", *(op("Reshape", d_kernel[n], [-1]) for n in range(2)), back[7], back[7], 0)
    wanted = case(back[0], op("ExpandDims", back[2], 0), op("ExpandDims", back[1], 0), d_params)
    for version in ("", "V2", "V3"):
        operands = [x, hidden, memory, _vector(sweeps)] + [[TIMES] * BATCH] * (version == "V3")
        run = op(f"CudnnRNN{version}", *operands)
        results = [run[n] for n in range(len(run.dtypes))]
        given = *results[:3], d_output, 0 * hidden, 0 * memory, *results[3:]
        yield means(op(f"CudnnRNNBackprop{version}", *operands, *given), wanted)


def conversions():
    for settings in grid(rnn_mode=("gru", "lstm"), direction=("bidirectional",)):
        projection = 2 * (settings["rnn_mode"] == "lstm")
        sweeps = _parameters(settings["rnn_mode"], 2, 2, 5, projection)
        (matrices, biases), vector, sizes = _canonical(sweeps), _vector(sweeps), (2, UNITS, 5)
        counts = {"num_params_weights": len(matrices), "num_params_biases": len(biases), "num_proj": projection}
        version, attrs = ("V2", settings | counts) if projection else ("", settings | {"num_params": len(biases)})
        parts = case(*(op("Identity", part) for part in matrices + biases))
        yield means(op(f"CudnnRNNParamsToCanonical{version}", *sizes, vector, **attrs), parts)
        yield means(
            op(f"CudnnRNNCanonicalToParams{version}", *sizes, *matrices, *biases, **attrs), op("Identity", vector)
        )
        size = op("CudnnRNNParamsSize", *sizes, T=f32, S=i32, num_proj=projection, **settings)
        yield means(size, op("Shape", vector))
