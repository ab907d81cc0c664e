"""`fft`: the Fourier transform of rows of any length, in little code, since all of it must be compiled.

A power of two is a matrix whose rows are vectors. Stockham's passes of radix 2 transform its columns, it is transposed
and multiplied by twiddle factors, and the same passes transform its columns again. Any other length becomes Bluestein's
convolution with a chirp, which takes two such transforms. A real signal of an even length is *halved*: its odd samples
become the imaginary parts of the even ones.

Scratch memory has arrays of one length: the twiddle factors, a real signal's roots, the chirp, its transform, and two
buffers for each thread. In each, a vector of real parts and one of imaginary parts take turns.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from tflower.compiler.backends.cpu.launch import Inside, Tasks, scaled
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars, vector_math
from tflower.compiler.codegen.elements.indexing import product
from tflower.compiler.codegen.llvm import BOOL, F64, I32, I64, U64, Number, Reg, Ty, Variable, const, select
from tflower.compiler.codegen.program.devices import Caller
from tflower.compiler.codegen.support import pool
from tflower.compiler.ir.nodes import Op

_LANES = 8
_CYCLES_FOR_SINES = 60
"""Of one vector of a table."""

Complex = tuple[Reg, Reg]


@dataclass(frozen=True)
class _Array:
    """Complex numbers in scratch memory."""

    address: Reg
    ty: Ty

    def after(self, count: Number) -> _Array:
        """`count` is a multiple of the lanes."""
        return replace(self, address=self.address.at(count * 2, self.ty))

    def load(self, lanes: int = _LANES) -> Complex:
        return self.address.load(self.ty.times(lanes)), self.address.at(_LANES, self.ty).load(self.ty.times(lanes))

    def element(self, place: Reg) -> Complex:
        return replace(self, address=self.address.at(place + (place & -_LANES), self.ty)).load(1)

    def store(self, real: Reg, imag: Reg) -> None:
        self.address.store(real)
        self.address.at(_LANES, self.ty).store(imag)


@dataclass(frozen=True)
class _Plan:
    """`size` samples are `count` complex numbers, which zeros fill up to `length`, a power of two.

    If `count` is a smaller one, its frequencies lie evenly apart among those of `length`.
    """

    size: Reg
    is_real: bool

    @property
    def is_halved(self) -> Reg:
        return (self.size & 1).eq(0) if self.is_real else const(False, BOOL)

    @property
    def count(self) -> Reg:
        return self.size >> self.is_halved.to(I64)

    @property
    def is_convolved(self) -> Reg:
        return (self.count & (self.count - 1)).ne(0)

    @property
    def bits(self) -> Reg:
        least = llvm.maximum(self.count << self.is_convolved.to(I64), _LANES**2)
        return 64 - llvm.pure_call("llvm.ctlz.i64", I64, least - 1, const(False, BOOL))

    @property
    def length(self) -> Reg:
        return const(1) << self.bits

    @property
    def chirp(self) -> int:
        """How many arrays lie before it."""
        return 1 + self.is_real

    def buffers(self, team: Number) -> Reg:
        """How many numbers lie before those of this thread."""
        return self.length * (team * 2 + (self.chirp + 2))

    def transform(self, x: _Array, spare: _Array, twiddles: _Array) -> tuple[_Array, _Array]:
        """Gives the one that then holds the result, and the other."""
        arguments = [[x.address, spare.address, twiddles.address], [self.bits]]
        llvm.call_shared("fft", x.ty, arguments, lambda own, bits: _transform(*bits, *(_Array(a, x.ty) for a in own)))
        return self.exchanged(x, spare)

    def exchanged(self, x: _Array, y: _Array) -> tuple[_Array, _Array]:
        """As a transform leaves them."""
        stays = (self.bits & 1).ne(0)
        return _either(stays, x, y), _either(stays, y, x)


def _either(condition: Reg, x: _Array, y: _Array) -> _Array:
    return replace(x, address=select(condition, x.address, y.address))


def _times(x: Complex, y: Complex) -> Complex:
    return llvm.multiply_add(x[0], y[0], -(x[1] * y[1])), llvm.multiply_add(x[0], y[1], x[1] * y[0])


def _transform(bits: Reg, x: _Array, spare: _Array, twiddles: _Array) -> None:
    """Of 2^bits numbers, in `bits` passes and a transposition. In a pass, runs of `span` share a twiddle factor."""
    length, span, addresses = const(1) << bits, Variable(_LANES), (Variable(x.address), Variable(spare.address))
    half, rows = length >> 1, length // _LANES

    def merge(source: _Array, target: _Array, run: Reg) -> None:
        with llvm.loop(0, half, _LANES) as place:
            low, high, start = source.after(place).load(), source.after(half).after(place).load(), place & -run
            factor = twiddles.after(half).element(start >> 2)  # Its middle row has every fourth root.
            target.after(place + start).store(low[0] + high[0], low[1] + high[1])
            target.after(run).after(place + start).store(*_times((low[0] - high[0], low[1] - high[1]), factor))
        span.set(run * 2)

    def transpose(source: _Array, target: _Array) -> None:
        down = llvm.vector(range(0, 2 * _LANES**2, 2 * _LANES), I32)
        with llvm.loop(0, rows, _LANES) as row, llvm.loop(0, _LANES) as lane:
            top, place = source.after(row * _LANES).address.at(lane, x.ty), lane * rows + row
            real, imag = (top.at(part, x.ty).at(down, x.ty).load(x.ty.times(_LANES)) for part in (0, _LANES))
            target.after(place).store(*_times((real, imag), twiddles.after(place).load()))
        span.set(rows)

    with llvm.loop(0, bits + 1):
        (source, target), run = (_Array(address.get(), x.ty) for address in addresses), span.get()
        llvm.branch(run < length, lambda: merge(source, target, run), lambda: transpose(source, target))
        addresses[0].set(target.address)
        addresses[1].set(source.address)


def _fill_table(plan: _Plan, twiddles: _Array, place: Reg) -> None:
    """One vector of the tables, which lie one after another. Angles are exact fractions, and quarter turns give zeros.

    The twiddle factors are exp(-2πi lane row / length). A real signal's roots are exp(-2πi k / size). The chirp is
    exp(πi k² / count), with the negative k in its second half.
    """
    length, lanes, turns = plan.length, llvm.vector(range(_LANES), F64), Variable(F64.times(_LANES))

    def of_roots() -> None:
        is_twiddle, lane = place < length, place * _LANES >> plan.bits
        k = place & (select(is_twiddle, length // _LANES, length) - 1)
        turns.set(
            (k.to(F64) + lanes) * select(is_twiddle, lane, 1).to(F64) / select(is_twiddle, length, plan.size).to(F64)
        )

    def of_chirp() -> None:
        k, whole = (place & (length - 1)) - ((place & (length >> 1)) << 1), (plan.count * 2).to(F64)
        parts = ((k * k).view(U64) % (plan.count * 2).view(U64)).to(F64) + ((k * 2).to(F64) + lanes) * lanes
        turns.set((llvm.intrinsic("rint", parts / whole) * whole - parts) / whole)

    llvm.branch(place < length * plan.chirp, of_roots, of_chirp)
    with llvm.loop(0, 2) as part:
        shifted = turns.get() + part.to(F64) * 0.25
        angles = (0.25 - llvm.intrinsic("fabs", shifted - llvm.intrinsic("rint", shifted))) * math.tau
        sines = vector_math.compute("sin", angles).to(twiddles.ty)
        twiddles.after(place).address.at(part * _LANES, twiddles.ty).store(sines)


def _read_row(plan: _Plan, row: Reg, x: _Array) -> None:
    """With zeros after it, and for a convolution with the parts in each other's places."""

    def load(part: Reg, first: Reg, count: int) -> Reg:
        mask = indexing.first_lanes(count, llvm.maximum(plan.size - first, 0)).mask
        return part.at(llvm.minimum(first, plan.size), x.ty).load(x.ty.times(count), mask)

    with llvm.loop(0, plan.length, _LANES) as place:
        if plan.is_real:
            samples = load(row, place << plan.is_halved.to(I64), 2 * _LANES)
            even, odd = (samples.shuffle(range(first, 2 * _LANES, 2)) for first in (0, 1))
            real, imag = select(plan.is_halved, even, samples.shuffle(range(_LANES))), select(plan.is_halved, odd, 0)
        else:
            real, imag = load(row, place, _LANES), load(row.at(plan.size, x.ty), place, _LANES)
        x.after(place).store(select(plan.is_convolved, imag, real), select(plan.is_convolved, real, imag))


def _transform_row(plan: _Plan, buffers: _Array, twiddles: _Array) -> _Array:
    """A convolution is three products, with a transform after the first two.

    Each product changes the parts' places, which makes the second transform an inverse one.
    """
    length, ty = plan.length, twiddles.ty
    addresses = Variable(buffers.address), Variable(buffers.after(length).address)
    with llvm.loop(0, select(plan.is_convolved, 3, 1)) as step:
        x, spare = (_Array(address.get(), ty) for address in addresses)
        factors, scale = twiddles.after(length * (plan.chirp + (step & 1))), 1 / select(step.eq(1), length, 1).to(ty)
        with llvm.loop(0, select(plan.is_convolved, length, 0), _LANES) as place:
            real, imag = _times(x.after(place).load(), factors.after(place).load())
            x.after(place).store(imag * scale, real * scale)
        with llvm.when(step < 2):
            for address, array in zip(addresses, plan.transform(x, spare, twiddles)):
                address.set(array.address)
    return _Array(addresses[0].get(), ty)


def _write_row(plan: _Plan, z: _Array, roots: _Array, row: Reg, frequencies: Reg) -> None:
    """A halved signal's frequency k comes from k and -k of the transform. The last has the first's root, negated."""
    count, apart = plan.count, select(plan.is_convolved, 1, plan.length // llvm.maximum(plan.count, 1))
    with llvm.loop(0, frequencies) as k:
        ahead, behind = (select(place < count, place, 0) for place in (k, count - k))
        found = z.element((ahead if plan.is_real else k) * apart)
        if plan.is_real:
            (a, b), (c, d), sign = found, z.element(behind * apart), select(k < count, const(1, z.ty), -1)
            turned = _times((b + d, c - a), roots.element(ahead))
            real, imag = (llvm.multiply_add(sign, odd, even) * 0.5 for even, odd in zip((a + c, b - d), turned))
            found = select(plan.is_halved, real, a), select(plan.is_halved, imag, b)
        for part, number in enumerate(found):
            row.at(frequencies * part, z.ty).at(k, z.ty).store(number)


def _plan(caller: Caller, op: Op) -> _Plan:
    return _Plan(caller.size(op.operand.shape[-1]), is_real=op.operand.shape[-2] == 1)


def _rows_and_teams(caller: Caller, op: Op) -> tuple[Reg, Reg]:
    rows = product([caller.size(size) for size in op.result.shape[:-2]])
    return rows, llvm.minimum(rows, pool.thread_count(caller.pool))


def scratch_bytes(caller: Caller, op: Op) -> Reg:
    plan, teams = _plan(caller, op), llvm.maximum(_rows_and_teams(caller, op)[1], 1)
    return plan.buffers(teams) * (2 * op.result.dtype.size)


def emit_fft(tasks: Tasks, op: Op, output: Reg, scratch: Reg) -> None:
    """A task is all the rows of one thread."""
    plan, (rows, teams), ty = _plan(tasks, op), _rows_and_teams(tasks, op), scalars.register_type(op.result.dtype)
    frequencies, length = tasks.size(op.result.shape[-1]), plan.length

    def fill(inside: Inside, number: Reg) -> None:
        _fill_table(replace(plan, size=inside(plan.size)), _Array(inside(scratch), ty), number * _LANES)

    def transform(inside: Inside, team: Reg) -> None:
        own, twiddles, count = replace(plan, size=inside(plan.size)), _Array(inside(scratch), ty), inside(frequencies)
        buffers, roots = twiddles.after(own.buffers(team)), twiddles.after(own.length)
        first, end = (inside(rows) * n // inside(teams) for n in (team, team + 1))
        with llvm.loop(first, end) as row:
            _read_row(own, inside(op.operand).at(row * own.size * (2 - own.is_real), ty), buffers)
            found = _transform_row(own, buffers, twiddles)
            _write_row(own, found, roots, inside(output).at(row * count * 2, ty), count)

    vectors = length // _LANES * (plan.chirp + plan.is_convolved.to(I64))
    tasks.launch(vectors, scaled(vectors, _CYCLES_FOR_SINES), fill)
    with llvm.when(plan.is_convolved):
        twiddles = _Array(scratch, ty)
        chirp = twiddles.after(length * plan.chirp)
        start, spare = plan.exchanged(chirp.after(length), twiddles.after(plan.buffers(0)))
        llvm.copy_bytes(start.address, chirp.address, length * (2 * ty.size))
        plan.transform(start, spare, twiddles)
    tasks.launch(teams, rows * length * plan.bits, transform)
