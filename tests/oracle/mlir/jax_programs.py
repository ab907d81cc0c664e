"""JAX programs as StableHLO, with XLA's results: `jax_programs.py FOLDER [NAME ...]`. It needs no tflower.

FOLDER/answers is a pickle of (name, forms, inputs, outputs). The forms are the text that JAX shows, and the serialised
export for any size of the axes that are marked `None`.
"""

import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax
from jax.scipy import linalg, special
from jax.sharding import Mesh, NamedSharding, PartitionSpec

BATCH = 3
OPTIONS = {
    "xla_cpu_enable_fast_min_max": False,
    "xla_allow_excess_precision": False,
    "xla_backend_optimization_level": 0,
}
PROGRAMS = {}
_random = np.random.default_rng(0)
SPECIALS = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 3e9, -3e9, 300, -27])
INTEGERS = np.int32([0, 1, -1, 2, -7, 31, 32, 33, 2**31 - 1, -(2**31)])


def program(*arguments):
    """An argument is an array, or the shape of random floats."""

    def register(function):
        PROGRAMS[function.__name__] = function, arguments

    return register


@program((None, 5), (None, 5))
def arithmetic(x, y):
    size = jnp.abs(x) + 0.1
    unary = jnp.sin, jnp.cos, jnp.tan, jnp.tanh, jnp.exp, jnp.expm1, jax.nn.sigmoid, jnp.arctan, jnp.sinh, special.erf
    positive = jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt, lax.lgamma, lax.digamma, lax.erfc, lax.bessel_i1e
    binary = jnp.arctan2(x, y), lax.rem(x, y), size**y, jnp.nextafter(x, y), lax.clamp(-0.5, x, 0.5), x**3
    return [f(x) for f in unary], [f(size) for f in positive], binary, special.erfinv(jnp.tanh(x) * 0.9)


@program(SPECIALS)
def edges(x):
    rounded = lax.round(x), jnp.round(x), jnp.floor(x), jnp.ceil(x), lax.reduce_precision(x, 5, 10)
    converted = [x.astype(dtype) for dtype in (np.int32, np.uint8, np.uint32, bool, np.float16)]
    return rounded, converted, jnp.sign(x), jnp.cbrt(x), jnp.isfinite(x), jnp.sort(x), jnp.argsort(-x), lax.top_k(x, 9)


@program(*np.meshgrid(INTEGERS, INTEGERS))
def integers(x, y):
    shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
    shifted = [shift(x.astype(dtype), y.astype(dtype)) for shift in shifts for dtype in (np.int32, np.uint8)]
    bits = lax.clz(x), lax.population_count(x), ~x & y | (x ^ y), lax.bitcast_convert_type(x, np.uint8)
    return shifted, bits, lax.div(x, y), lax.rem(x, y), (x > 0) < (y > 0), jnp.abs(x), jnp.sign(y)


@program((None, 8), (None, 8))
def complex_numbers(x, y):
    z = lax.complex(x, y)
    spectra = jnp.fft.fft(z), jnp.fft.ifft(z), jnp.fft.rfft(x), jnp.fft.irfft(z), jnp.fft.rfft2(x.reshape(-1, 2, 4))
    return spectra, z * z / (z + 3), jnp.exp(z), jnp.abs(z), z.conj().imag, z.sum(1), z.prod(1), z @ z.T


@program((None, 4, 6))
def movement(x):
    cuts = x[1:, ::2, -1], x[:, ::-1], x[-1], jnp.roll(x, 1, 2), lax.pad(x, 1.0, [(1, 0, 1), (-1, 2, 0), (0, 0, 2)])
    joined = jnp.concatenate([x, x]), jnp.tile(x, (1, 2, 1)), jnp.pad(x, [(0, x.shape[0]), (1, 1), (0, 0)])
    return cuts, joined, x.reshape(-1, 3).T, jnp.tril(x), jnp.arange(x.shape[0]) / x.shape[0], x.mean(0)


@program((None, 5, 4), np.int32([[4, 0], [-1, 9]]))
def indexing(x, i):
    order = jnp.argsort(x, 1)
    read = x[:, i], x[:, i, i[0]], jnp.take_along_axis(x, order, 1), jax.vmap(lambda r, o: r[o[0, 0]])(x, order)
    written = x.at[:, i].add(1.0), x.at[:, i[0], 1:3].set(7.0), x.at[:, :, i].max(0.0), x.at[:, i[0]].apply(jnp.sin)
    windows = lax.dynamic_slice_in_dim(x, i[0, 0], 2, 1), lax.dynamic_update_slice(x, x[:, :2, :2], (0, *i[1]))
    return read, written, windows, jax.grad(lambda x: (jnp.take_along_axis(x, order, 1) * x).sum())(x)


@program((None, 7, 4))
def reductions(x):
    holes = jnp.where(x > 1, np.nan, jnp.round(x))
    extremes = holes.argmax(1), holes.argmin(2), x.astype(int).argmax(), (x > 0).argmax(1), holes.max(1)
    scans = jnp.cumsum(x, 0), jnp.cumprod(x, 1), lax.cummax(x, 2, reverse=True), lax.cumlogsumexp(x, 1)
    own = lax.reduce(x, -np.inf, jnp.logaddexp, (1,)), lax.reduce(x.astype(int), 0, lax.bitwise_or, (0, 2))
    ordered = lax.sort((jnp.round(x), x), 1, num_keys=2), lax.top_k(x, 2), lax.approx_max_k(x, 2)
    return extremes, scans, own, ordered, (x > 0).any(1), jax.nn.softmax(x), x.var((0, 1))


@program((None, 8, 7, 4), (3, 2, 4, 6))
def convolutions(x, w):
    def convolve(x, w, groups=1):
        numbers = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, w, (2, 1), "SAME", None, (1, 2), numbers, groups)

    def pool(x):
        return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")

    gradients = jax.grad(lambda x, w: (pool(convolve(x, w)) ** 2).mean(), (0, 1))(x, w)
    depthwise = jax.value_and_grad(lambda w: (convolve(x, w, 4) ** 2).mean())(w[:, :, :1, :4])
    others = lax.conv_transpose(x, w, (2, 2), "SAME"), lax.conv(x, w.reshape(3, 8, 3, 2), (1, 1), "VALID")
    return (
        gradients,
        depthwise,
        others,
        jnp.einsum("bhwc,ijco->bowhi", x, w),
        jax.image.resize(w, (5, 3, 4, 6), "cubic"),
    )


@program((None, 4), np.int32(1))
def control_flow(x, i):
    carry, steps = lax.scan(lambda c, row: (jnp.tanh(c + row), c * row), jnp.zeros(4), x)
    halved = lax.while_loop(lambda x: jnp.abs(x).max() > 0.1, lambda x: x / 2, x)
    chosen = [lax.switch(i + k, [jnp.sin, jnp.cos, jnp.tanh], x) for k in (-3, 0, 5)]
    return carry, steps, halved, chosen, lax.cond(x.sum() > 0, jnp.exp, jnp.negative, x), lax.optimization_barrier(x)


@program((None, 4), np.int32(7))
def randomness(x, seed):
    first, second = jax.random.split(jax.random.key(seed))
    bits = jax.random.bits(jax.random.key(seed, impl="rbg"), x.shape)
    return jax.random.normal(first, x.shape), jax.random.categorical(second, x), bits


@program((None, 4, 4), (None, 4, 2))
def linear_algebra(a, b):
    definite = a @ a.mT + jnp.eye(4)
    (w, v), (u, s, vh) = jnp.linalg.eigh(definite), jnp.linalg.svd(b, full_matrices=False)
    solved = (
        jnp.linalg.solve(a + 3 * jnp.eye(4), b),
        linalg.solve_triangular(definite, b, trans=1),
        jax.vmap(linalg.lu)(a),
    )
    from_right = lax.linalg.triangular_solve(definite, b.mT, lower=True, unit_diagonal=True)
    spectra = w, jnp.abs(v), s, (u * s[:, None]) @ vh, jnp.linalg.svdvals(a)
    return solved, from_right, spectra, jnp.linalg.cholesky(definite), jnp.linalg.qr(b), jnp.linalg.det(a)


@program((4, 2))
def sharded(x):
    sharding = NamedSharding(Mesh(np.array(jax.devices()[:1]), ("rows",)), PartitionSpec("rows"))
    return lax.with_sharding_constraint(x * 2, sharding), (x.astype(jnp.bfloat16) @ x.T.astype(jnp.bfloat16)).astype(
        float
    )


def answer(name):
    function, arguments = PROGRAMS[name]
    (batch,), inputs, types = export.symbolic_shape("batch"), [], []
    for x in arguments:
        shape = x if isinstance(x, tuple) else x.shape
        inputs.append(np.float32(_random.normal(size=[n or BATCH for n in shape])) if isinstance(x, tuple) else x)
        types.append(jax.ShapeDtypeStruct([n or batch for n in shape], inputs[-1].dtype))
    flat = jax.jit(lambda *inputs: jax.tree.leaves(function(*inputs)))
    lowered = flat.lower(*inputs)
    forms = {
        "text": lowered.as_text(debug_info=True).encode(),
        "export": export.export(flat)(*types).mlir_module_serialized,
    }
    compiled = lowered.compile(OPTIONS)
    return name, forms, inputs, [np.asarray(y) for y in compiled(*inputs)]


if __name__ == "__main__":
    Path(sys.argv[1], "answers").write_bytes(pickle.dumps([answer(name) for name in sys.argv[2:] or PROGRAMS]))
