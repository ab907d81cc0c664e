"""Seeded random programs in the core dialect, and their check against the interpreter.

Numbers stay small and whole, so sums are exact in any order and native code must match the interpreter to the bit.
"""

import contextlib
import itertools
import random

import numpy as np
import pytest
from engines import interpret, run_native
from targets import runnable_targets

from tflower import OptimizerOptions
from tflower.compiler import core
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import CALL, ENTRY, Block, Function, Module, Symbol, Type, Value
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError, OpError, UnimplementedError

SIZES = (0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 64, 70)
LARGE_SIZES = (300, 1024, 4100)
COMMON = (dtypes.float32,) * 6 + (dtypes.int32, dtypes.int64, dtypes.float64)
RARE = (dtypes.int8, dtypes.int16, dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64)
RARE += (dtypes.float16, dtypes.bfloat16, dtypes.complex64, dtypes.complex128)
OPTIONS = [OptimizerOptions("L0", *flags) for flags in itertools.product((True, False), repeat=3)] + [None]
OPTIONS += [OptimizerOptions(), OptimizerOptions(max_folded_constant_in_bytes=16)]
TARGETS = runnable_targets()
_LARGEST = 400_000


def _even(x):
    if x.size % 2:
        raise ValueError(f"{x.size} is odd")
    return x


PY_FUNCS = {"reverse": np.flip, "double": lambda x: np.concatenate([np.ravel(x)] * 2), "even": _even}


def random_program(seed):
    """A module, and arrays to run it on."""
    author = _Author(seed)
    arrays = [author.array(author.shape()) for _ in range(author.random.randint(1, 3))]
    is_dynamic = author.random.random() < 0.4
    body = Block()
    for array in arrays:
        shape = tuple(None if is_dynamic and author.random.random() < 0.6 else size for size in array.shape)
        body.params.append(Value(Type(author.dtype, shape)).bind_unknown_dims())
        author.actual.update((dim, array.shape[axis]) for axis, dim in body.params[-1].bound_dims())
    with building(body):
        values = author.extend(body.params, author.random.randint(2, 14), depth=2)
        body.results = [values[-1], *author.random.sample(values, min(len(values), author.random.randint(0, 2)))]
    return Module({ENTRY: Function(ENTRY, body), **author.functions}), arrays


def check_program(seed):
    """Native code gives what the interpreter does, or fails as it does. Options and targets take turns."""
    module, arrays = random_program(seed)
    settings = {"options": OPTIONS[seed % len(OPTIONS)], "target": TARGETS[seed // len(OPTIONS) % len(TARGETS)]}
    settings |= {"py_funcs": PY_FUNCS, "dynamic": None}
    originals = [array.copy() for array in arrays]
    try:
        expected = interpret(module, *arrays, py_funcs=PY_FUNCS, dynamic=None)
    except OpError as error:
        with pytest.raises(type(error)) as raised:
            run_native(module, *arrays, **settings)
        assert raised.value.message == error.message
        return
    for got, want in zip(run_native(module, *arrays, **settings), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    for array, original in zip(arrays, originals):
        np.testing.assert_array_equal(array, original)


class _Author:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = self.random.choice(COMMON if self.random.random() < 0.8 else RARE)
        self.actual, self.functions, self.names = {}, {}, itertools.count()
        self.favourite = self.random.choice(([], [], [self.step_dot], [self.step_dot, self.step_window]))

    def shape(self):
        while True:
            shape = [self.random.choice(SIZES) for _ in range(self.random.choice((0, 1, 2, 2, 2, 3, 3, 4)))]
            if shape and self.random.random() < 0.25:
                shape[self.random.randrange(len(shape))] = self.random.choice(LARGE_SIZES)
            if np.prod(shape) <= _LARGEST:
                return shape

    def array(self, shape):
        return self.numbers.integers(0 if self.dtype.is_unsigned else -3, 4, shape).astype(self.dtype.numpy)

    def size(self, dims):
        """Roughly."""
        return np.prod([dim if isinstance(dim, int) else self.actual.get(dim, 200) + 1 for dim in dims], dtype=float)

    def tame(self, x):
        """Back to small numbers, in a way that still depends on all of the large ones."""
        small = (core.convert(x, dtypes.int32) & 7) - (0 if x.dtype.is_unsigned else 3)
        return core.convert(small, x.dtype)

    def extend(self, values, count, depth):
        values = list(values)
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_arithmetic] * 4 + [self.step_reduce, self.step_normalize] + self.favourite * 8
        regions = [self.branch, self.loop, self.call, self.through_list] if depth else []
        for _ in range(count):
            x = values[-1] if self.random.random() < 0.6 else self.random.choice(values)
            step = self.random.choice(steps + regions)
            with contextlib.suppress(InvalidArgumentError, UnimplementedError):
                made = step(x, values, depth - 1) if step in regions else step(x, values)
                if made is not None and made.rank <= 6 and self.size(made.shape) <= 2 * _LARGEST:
                    values.append(made)
        return values

    def axis(self, x):
        return self.random.randrange(x.rank)

    def partner(self, x, values):
        """Something that broadcasts with `x`."""
        alike = [y for y in values if y.shape == x.shape[x.rank - y.rank :] or (y.rank == 1 and not y.type.is_static)]
        if alike and self.random.random() < 0.6:
            return self.random.choice(alike)
        shape = [size if isinstance(size, int) and self.random.random() < 0.6 else 1 for size in x.shape]
        return core.constant(self.array(shape))

    def step_arithmetic(self, x, values):
        y = self.partner(x, values)
        choices = [lambda: x + y, lambda: y - x, lambda: x * y + x, lambda: core.maximum(x, y)]
        choices += [lambda: core.select(x < y, y, -x), lambda: core.minimum(core.abs_(x), 2)]
        made = self.random.choice(choices)()
        return self.tame(made) if made.dtype is x.dtype else None

    def step_transpose(self, x, values):
        return core.transpose(x, self.random.sample(range(x.rank), x.rank))

    def step_reshape(self, x, values):
        if x.rank >= 2 and self.random.random() < 0.5:
            axis = self.random.randrange(x.rank - 1)
            return core.reshape(x, (*x.shape[:axis], core.product(x.shape[axis : axis + 2]), *x.shape[axis + 2 :]))
        if x.rank and isinstance(size := x.shape[axis := self.axis(x)], int):
            factor = self.random.choice([n for n in (1, 2, 4, 5, 8, 11) if size % n == 0])
            return core.reshape(x, core.replaced(x.shape, axis, *self.random.sample([factor, size // factor], 2)))
        return core.expand_dims(x, 0)

    def step_broadcast(self, x, values):
        place = self.random.randint(0, x.rank)
        shape = (*x.shape[:place], self.random.choice(SIZES), *x.shape[place:])
        return core.broadcast(x, shape, [axis for axis in range(x.rank + 1) if axis != place])

    def step_slice(self, x, values):
        if not x.rank:
            return None
        axis, step = self.axis(x), self.random.choice((1, 1, 1, 2, 3, 4, 5))
        start = core.smaller(self.random.randint(0, 3), x.shape[axis])
        made = core.slice_axis(x, axis, start, (x.shape[axis] - start + (step - 1)) // step, step)
        return core.reverse(made, [self.axis(x)]) if self.random.random() < 0.3 else made

    def step_pad(self, x, values):
        starts = [self.random.choice((0, 0, 1, 2, -1)) for _ in x.shape]
        steps = [self.random.choice((1, 1, 1, 2)) for _ in x.shape]
        shape = [size * step + self.random.choice((0, 0, 3)) for size, step in zip(x.shape, steps)]
        return core.pad(x, starts, shape, core.constant(self.array([])), steps)

    def step_concat(self, x, values):
        y = self.random.choice([y for y in values if y.shape == x.shape])
        join = core.concat if x.rank and self.random.random() < 0.7 else core.stack
        return join([x, -y, x][: self.random.randint(2, 3)], self.axis(x) if x.rank else 0)

    def positions(self, size):
        shape = [self.random.choice((1, 3, 20)) for _ in range(self.random.randint(0, 2))]
        positions = core.constant(self.numbers.integers(0, 80, shape))
        if self.random.random() < 0.1:
            core.require_in_range(positions, size)
        return positions % core.larger(size, 1)

    def step_gather(self, x, values):
        return core.gather(x, [self.positions(x.shape[axis := self.axis(x)])], axis) if x.rank else None

    def step_check(self, x, values):
        total = core.convert(core.real(self.reduced(x, None, False)), dtypes.int64)
        core.require(total % 3 < 2, "A total of {} over the shape {}", total, x.shape)

    def step_scatter(self, x, values):
        if not x.rank:
            return None
        positions, combiner = self.positions(x.shape[0]), self.random.choice(("replace", "sum", "max"))
        return self.tame(core.scatter(x, [positions], -core.gather(x, [positions]), combiner))

    def step_update(self, x, values):
        sizes = [core.smaller(size, self.random.choice((1, 3, 10_000))) for size in x.shape]
        part = core.slice_(x, [0] * x.rank, sizes)
        return core.update(x, self.random.choice((part, -part)), [a - b for a, b in zip(x.shape, sizes)])

    def reduced(self, x, axes, keep_dims):
        combiner = self.random.choice(("sum", "sum", "max", "min"))
        total = core.reduce(x, combiner, axes, keep_dims)
        return self.tame(total if combiner == "sum" else core.clamp(total, 0, 9))

    def step_reduce(self, x, values):
        axes = self.random.sample(range(x.rank), self.random.randint(0, x.rank))
        return self.reduced(x, axes, self.random.random() < 0.5)

    def step_normalize(self, x, values):
        axes = range(self.axis(x), x.rank) if x.rank else ()
        centred = x - self.reduced(x, axes, True)
        return self.tame(centred * self.reduced(centred * centred, axes, True))

    def step_scan(self, x, values):
        return self.tame(core.scan(x, self.random.choice(("sum", "max")), self.axis(x))) if x.rank else None

    def step_sort(self, x, values):
        return self.tame(core.convert(core.argsort(core.real(x)) & 7, x.dtype)) if x.rank else None

    def weights(self, x, shape):
        if all(isinstance(size, int) for size in shape) and self.random.random() < 0.6:
            return core.constant(self.array(shape))
        order = self.random.sample(range(len(shape)), len(shape))
        shuffled = [shape[order.index(axis)] for axis in range(len(shape))]
        counts = (
            core.iota(shuffled) * 3 + core.iota(shuffled, -1) + core.convert(self.reduced(x, None, False), dtypes.int64)
        )
        return core.transpose(core.convert(counts & 3, x.dtype), order)

    def step_dot(self, x, values):
        depth = self.random.randint(0, min(x.rank, 2))
        batch = self.random.randint(0, min(x.rank - depth, 1))
        columns = [self.random.choice((*SIZES, 130)) for _ in range(self.random.choice((1, 1, 1, 2)))]
        if self.size([*x.shape, *columns]) > 20 * _LARGEST:
            return None
        return self.tame(
            core.dot(x, self.weights(x, [*x.shape[:batch], *x.shape[x.rank - depth :], *columns]), batch, depth)
        )

    def step_window(self, x, values):
        if x.rank < 3 or self.size(x.shape) > _LARGEST / 8:
            return None
        first, count = int(x.rank > 3), 2
        sizes, strides = ([self.random.randint(1, 3) for _ in range(count)] for _ in range(2))
        shape = [size + 3 if first <= axis < first + count else size for axis, size in enumerate(x.shape)]
        padded = core.pad(x, [int(first <= axis < first + count) for axis in range(x.rank)], shape)
        counts = [(size - taps) // stride + 1 for size, taps, stride in zip(shape[first:], sizes, strides)]
        windows = core.window(padded, first, counts, sizes, strides, [1] * count)
        inner, axes = windows.shape[first + count :], range(first + count, first + 2 * count)
        if self.random.random() < 0.5:
            return self.reduced(windows * self.weights(x, inner), axes, False)
        return self.tame(core.dot(windows, self.weights(x, [*inner, self.random.choice(SIZES)]), 0, len(inner)))

    def step_callback(self, x, values):
        token = self.random.choice(list(PY_FUNCS))
        shape = (None,) if token == "double" else x.type.erased().shape
        stateful = token == "even" or self.random.random() < 0.5  # A failure of any other may be pruned with it.
        (result,) = core.callback(token, [x], [Type(x.dtype, None)], stateful=stateful)
        return core.refine(result, shape)

    def like(self, x, values, depth):
        """A new value with the rank of `x`, if not its shape."""
        made = self.extend([*values, x], self.random.randint(1, 4), depth)
        return next(y for y in reversed(made) if y.rank == x.rank and self.size(y.shape) <= self.size(x.shape) + 50)

    def branch(self, x, values, depth):
        test = core.real(self.reduced(x, None, False)) > 0
        return core.cond(test, lambda: [self.like(x, values, depth)], lambda: [self.like(x, values, depth)])[0]

    def loop(self, x, values, depth):
        state = self.random.getstate(), self.numbers.bit_generator.state

        def body(i, a, b):
            self.random.setstate(state[0])
            self.numbers.bit_generator.state = state[1]
            c = self.like(a, values, depth)
            return (
                [b, c] if c.shape == a.shape else [b, core.slice_(c, [0] * c.rank, map(core.smaller, c.shape, a.shape))]
            )

        return self.random.choice(core.for_loop(self.random.randint(0, 3), body, [x, x]))

    def call(self, x, values, depth):
        name, body = f"f{next(self.names)}", Block([Value(x.type.erased()).bind_unknown_dims()])
        with building(body):
            body.results = [self.extend(body.params, 3, depth)[-1]]
        self.functions[name] = Function(name, body, noinline=self.random.random() < 0.5)
        call = current().create(CALL, [x], [body.results[0].type.erased()], {"callee": Symbol(name)})
        return call.result.bind_unknown_dims()

    def through_list(self, x, values, depth):
        first = core.list_new(2, core.Contents(x.dtype))
        core.list_set(first, 0, x)
        second = core.list_copy(first)
        core.list_set(second, self.random.randint(0, 1), self.like(x, values, depth))
        return core.list_get(self.random.choice((first, second)), self.random.choice((0, 0, 0, 0, 1)))
