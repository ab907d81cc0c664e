"""Each tensor op as a call of a function, which all ops of the same form share."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflower.compiler.backends.cpu import fourier, sections, serial, strips
from tflower.compiler.backends.cpu.launch import Tasks
from tflower.compiler.backends.cpu.loops import emit_loops
from tflower.compiler.backends.cpu.pointwise import cycles_for_an_element, emit_pointwise, takes_its_size, unroll_of
from tflower.compiler.backends.cpu.products import emit_product
from tflower.compiler.backends.cpu.sparse_products import emit_sparse_product
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements.indexing import product
from tflower.compiler.codegen.llvm import PTR, VOID, Effort, Reg
from tflower.compiler.codegen.program.devices import Caller
from tflower.compiler.codegen.program.efforts import shares_of_work
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import is_pointwise
from tflower.compiler.ir.nodes import KERNEL, SECTIONS, STRIPS, Dim, Kind, Module, Op, Value

_INLINE_CYCLES = {Effort.FULL: 400, Effort.KERNEL: 40}
"""A kernel this short is inlined into a loop of that effort, where its small operands can then stay in registers."""
_SMALL, _MANY_FORMS = 1024, 100
"""Elements, and kernels. In a program of very many small ones, LLVM's time matters more than a call's."""
_MINOR_SHARE, _NEGLIGIBLE_SHARE = 0.03, 0.004
"""Of the work, for all the kernels that are written to be short, and for those that LLVM does not optimise either."""
_UNFUSED: dict[Kind, Any] = {
    p.UPDATE: serial.emit_update,
    p.SCATTER: serial.emit_scatter,
    p.SCAN: serial.emit_scan,
    p.ARGSORT: serial.emit_argsort,
    p.FFT: fourier.emit_fft,
}
_OF_KERNELS = {STRIPS: strips.emit_strips, SECTIONS: sections.emit_sections}
_SCRATCH_BYTES: dict[Kind, Callable[[Caller, Op], Reg]] = {
    STRIPS: strips.scratch_bytes,
    SECTIONS: sections.scratch_bytes,
    p.FFT: fourier.scratch_bytes,
    p.ARGSORT: lambda caller, op: product([*map(caller.size, op.result.shape), op.result.dtype.size]),
}


class _Defined(NamedTuple):
    address: Reg
    cycles: int


class _Site(NamedTuple):
    """An op, as the function that it calls sees it."""

    needed: list[Value]
    form: int
    is_flat: bool  # Whether it is emitted as a pointwise kernel,
    passes_size: bool  # and whether that knows nothing of its tensors' shapes but this one argument.


class Kernels:
    def __init__(self) -> None:
        self._defined: dict[Hashable, _Defined] = {}
        self._sites: dict[Op, _Site] = {}
        self._forms: dict[Hashable, int] = {}  # A form is slow to hash, so it goes by its number.
        self._shares: dict[int, float] = {}

    def survey(self, module: Module) -> None:
        for form, share in shares_of_work(module, lambda op: self._site(op).form).items():
            self._shares[form] = max(share, self._shares.get(form, 0))

    def scratch_sizes(self, caller: Caller, op: Op) -> list[Reg]:
        return [_SCRATCH_BYTES[op.kind](caller, op)] if op.kind in _SCRATCH_BYTES else []

    def call(self, caller: Caller, op: Op, outputs: Sequence[Reg], loop: Effort = Effort.COLD) -> None:
        site = self._site(op)
        arguments = [caller.pool, *(caller.values[value] for value in site.needed), *outputs]
        size, unroll = op.results[0].static_size, 1
        if site.passes_size:
            arguments.append(product([caller.size(dim) for dim in op.results[0].shape]))
            unroll = unroll_of(op.regions[0], size)
        if (key := (loop, unroll, site.form)) not in self._defined:
            self._defined[key] = self._define(op, site, arguments, loop, unroll)
        address, cycles = self._defined[key]
        llvm.call(address, VOID, *arguments)
        caller.cycles += int(size * cycles_for_an_element(op.regions[0])) if site.passes_size and size else cycles

    def _site(self, op: Op) -> _Site:
        if op not in self._sites:
            size = op.results[0].static_size
            # Alone, a kernel of a run-time size is better as a nest, which knows what divides that size.
            is_flat = op.kind is KERNEL and (size is not None or "rows" in op.attrs) and is_pointwise(op.regions[0])
            passes_size = is_flat and takes_its_size(size)
            dims = [dim for operand in op.operands for dim in operand.shape if isinstance(dim, Value)]
            needed = list(dict.fromkeys(op.operands if passes_size else [*op.uses(), *dims, *op.captures()]))
            form = self._forms.setdefault(_form(op, needed, not passes_size), len(self._forms))
            self._sites[op] = _Site(needed, form, is_flat, passes_size)
        return self._sites[op]

    def _define(self, op: Op, site: _Site, arguments: Sequence[Reg], loop: Effort, unroll: int) -> _Defined:
        types = [PTR, *(argument.ty for argument in arguments[1:])]
        with llvm.current().unit.function(op.kind.name, VOID, types, "internal", shared=True) as function:
            pool, *params = function.params
            values, outputs = dict(zip(site.needed, params)), params[len(site.needed) :]
            tasks = Tasks(values, pool)
            sizes = [x.static_size for x in (*op.operands, *op.results)]
            is_small = all((size or _SMALL) < _SMALL for size in sizes)
            share, are_many = self._shares.get(site.form, 1), len(self._defined) > _MANY_FORMS
            function.favours_size = share < _MINOR_SHARE or (is_small and are_many and loop is Effort.COLD)
            if share < _NEGLIGIBLE_SHARE and None not in sizes:  # The share of a run-time size is only a guess.
                function.effort = Effort.COLD
            if op.kind is KERNEL:
                (region,) = op.regions
                values.update((param, values[operand]) for param, operand in zip(region.params, op.operands))
                if dot := next((inner for inner in region.ops if inner.kind is p.DOT), None):
                    (emit_sparse_product if "density" in dot.attrs else emit_product)(tasks, region, dot, *outputs)
                elif site.is_flat:
                    count = outputs.pop() if site.passes_size else llvm.const(op.results[0].static_size or 0)
                    for dim in op.captures():  # They would only be multiplied by indices that are zero.
                        values.setdefault(dim, llvm.const(1))
                    emit_pointwise(tasks, region, outputs, count, 1 if function.favours_size else unroll)
                else:
                    emit_loops(tasks, region, outputs, op.attrs.get("rows", 0))
            elif op.kind in _OF_KERNELS:
                _OF_KERNELS[op.kind](tasks, op, outputs, self.call)
            else:
                _UNFUSED[op.kind](tasks, op, *outputs)
            function.aligns_stack = True
            function.effort = Effort.COLD if tasks.only_launches else function.effort
            function.attributes = "alwaysinline" if tasks.cycles <= _INLINE_CYCLES.get(loop, -1) else "noinline"
        return _Defined(function.address, tasks.cycles)


def _form(op: Op, needed: Sequence[Value], has_shapes: bool) -> Hashable:
    """Equal for ops that differ only in which values they are given, and without `has_shapes` in their shapes."""
    numbers: dict[Dim, Hashable] = {value: (position,) for position, value in enumerate(needed)}

    def define(values: Sequence[Value]) -> Hashable:
        types: list[Hashable] = []
        for value in values:
            numbers.setdefault(value, (len(numbers),))
            shape = value.shape
            sizes = map(numbers.get, shape, shape) if has_shapes else (value.static_size == 1, value.is_static)
            types += value.dtype.name, *sizes
        return tuple(types)

    def describe(op: Op) -> Hashable:
        used = op.operands + op.indices
        parts: list[Hashable] = [op.kind, tuple(map(numbers.get, used, used))]
        for name, value in op.attrs.items() if has_shapes or op.kind is not KERNEL else ():
            parts += name, value.tobytes() if isinstance(value, np.ndarray) else value
        for region in op.regions:
            parts.append((define(region.params), *map(describe, region.ops), *map(numbers.get, region.results)))
        return *parts, define(op.results)

    return has_shapes, define(needed), describe(op)
