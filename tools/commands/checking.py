"""`tflower run --check`: native code against the interpreter, and the search for where they part."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.interpreter import Interpreter, Slots
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import CONSTANT, FUSED, Block, Module, Op, Trait, Value
from tflower.compiler.ir.printer import print_op
from tflower.compiler.ir.rewriting import copy_module, rewrite
from tflower.driver.executable import Executable, State
from tflower.driver.pipeline import Observer, Pipeline
from tflower.passes.core.lower import is_lowered, lower
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InternalError, OpError
from tflower.runtime.native import callbacks
from tflower.tools.commands.job import Job

Outcome = Sequence[Array] | OpError
_TOLERANCES = {2: 2e-2, 4: 1e-4, 8: 1e-9}  # By a float's bytes.
_PROBE = "tflower.probe"


class Checker:
    """Each run starts from the state that the model is loaded with, and from the same random seed."""

    def __init__(self, job: Job, tolerance: float | None, observe: Observer) -> None:
        self.job, self.tolerance, self.feeds = job, tolerance, job.feeds()
        self.pipeline, self.backend = Pipeline(job.options, observe), job.backend

    def run(self) -> Sequence[Array]:
        """Native code's results. Raises `InternalError` if the interpreter's, without any optimisation, differ."""
        module = self._core(self.pipeline)
        expected, got = self._interpret(self.job.module), self._run_natively(module)
        if found := self._compare(got, expected):
            fused = self.pipeline.to_backend(copy_module(module), self.backend)
            cause = self._first_op(module) or self._first_op(fused) or self._first_pass(expected)
            raise InternalError(f"Native code differs from the interpreter: {found}.\n{cause}")
        if isinstance(got, OpError):
            raise got
        return got

    def _core(self, pipeline: Pipeline) -> Module:
        return pipeline.to_core(pipeline.optimize(self.job.module), self.job.specialization)

    def _run_natively(self, module: Module, **probes: Callable[..., None]) -> Outcome:
        try:
            executable = Executable(_seeded(module), self.job.new_state(**probes), self.job.options)
            results: Sequence[Array] = executable(*self.feeds)
        except OpError as error:
            return error
        return results

    def _interpret(self, module: Module, **probes: Callable[..., None]) -> Outcome:
        job = self.job
        state = State({**job.py_funcs, **probes})
        bind = partial(callbacks.bind, state.py_funcs, state.host)
        variables: dict[str, Slots] = {name: [value] for name, value in job.variables.items()}
        try:
            if initializer := job.modules.initializer:
                Interpreter(lower(initializer), bind, variables).run()
            module = module if is_lowered(module) else lower(module, None, job.specialization.fixed)
            return Interpreter(_seeded(module), bind, variables).run(*self.feeds)
        except OpError as error:
            return error

    def _compare(self, got: Outcome, expected: Outcome) -> str | None:
        if isinstance(got, OpError) or isinstance(expected, OpError):
            told = [f"fails with '{each}'" if isinstance(each, OpError) else "succeeds" for each in (got, expected)]
            return None if type(got) is type(expected) else f"it {told[0]}, and the interpreter {told[1]}"
        for name, x, y in zip(self.job.source.outputs, got, expected):
            if found := difference(x, y, self.tolerance):
                return f"'{name}' {found}"
        return None

    def _first_op(self, module: Module) -> str | None:
        """Both engines run the module with a callback after each op, which sees into loops and calls too."""
        module, probed = copy_module(module), list[Op]()
        for function in module.functions.values():
            _add_probes(function.body, probed)
        native, reference = list[tuple[Any, ...]](), list[tuple[Any, ...]]()
        self._run_natively(module, **{_PROBE: lambda *seen: native.append(seen)})
        self._interpret(module, **{_PROBE: lambda *seen: reference.append(seen)})
        for (position, *got), (other, *expected) in zip(native, reference):
            differences = (difference(x, y, self.tolerance) for x, y in zip(got, expected))
            found = next(filter(None, differences), None) if position == other else "is on another path"
            if found:
                return f"The first to differ is {_describe(probed[position])}: its result {found}."
        return None

    def _first_pass(self, expected: Outcome) -> str:
        suspects: list[str] = []

        def observe(name: str, module: Module, seconds: float) -> None:
            if not suspects and self._compare(self._interpret(module), expected):
                suspects.append(name)

        pipeline = Pipeline(self.job.options, observe=observe)
        pipeline.to_backend(self._core(pipeline), self.backend)
        if suspects:
            return f"The pass '{suspects[0]}' is the first to change the interpreter's results."
        return "No op or pass is beyond the tolerance by itself."


def _seeded(module: Module) -> Module:
    module = copy_module(module)
    for function in module.functions.values():
        rewrite(function.body, lambda op: core.constant(1) if op.kind is p.ENTROPY else None)
    return module


def _add_probes(block: Block, probed: list[Op]) -> None:
    def probe(op: Op) -> Sequence[Value] | None:
        values = [result for result in op.results if result.dtype not in (dtypes.variant, dtypes.resource)]
        if op in fused or not values or op.kind is CONSTANT or op.kind.traits & Trait.VIEW:
            return None
        current().append(op)
        core.callback(_PROBE, [core.constant(len(probed)), *values], [], stateful=True)
        probed.append(op)
        return op.results

    fused = {inner for op in block.walk() if op.kind in FUSED for region in op.regions for inner in region.walk()}
    rewrite(block, probe)


def _describe(op: Op) -> str:
    inner = [x for region in op.regions for x in region.walk() if not x.regions] if op.kind in FUSED else [op]
    nodes = ", ".join(dict.fromkeys(f"'{each.node}'" for each in inner if each.node))
    what = f"the kernel of {' '.join(each.kind.name for each in inner)}" if op.kind in FUSED else op.kind.name
    if nodes:
        return f"node {nodes} ({what})"
    return what if op.kind in FUSED else f"`{print_op(op)}`"


def difference(got: Array, expected: Array, tolerance: float | None) -> str | None:
    """Floats may differ by a share of the largest, since sums are free to change their order."""
    got, expected = (np.asarray(x, object if isinstance(x, bytes) else None) for x in (got, expected))
    if got.shape != expected.shape:
        return f"has shape {list(got.shape)}, not {list(expected.shape)}"
    dtype = dtypes.as_dtype(expected.dtype)
    if dtype.kind in "fc":
        x, y = (array.astype(np.complex128 if dtype.is_complex else np.float64) for array in (got, expected))
        allowed = (tolerance or _TOLERANCES[dtype.real_dtype.size]) * np.abs(y[np.isfinite(y)]).max(initial=0)
        wrong = ~np.isclose(x, y, 0, allowed, equal_nan=True)
    else:
        wrong = np.asarray(got != expected)
    if not wrong.any():
        return None
    place = np.unravel_index(wrong.argmax(), wrong.shape)
    return f"has {got[place]} at {list(map(int, place))}, not {expected[place]} ({wrong.sum()} of {wrong.size} differ)"
