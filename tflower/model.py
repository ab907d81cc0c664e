"""A stored model as a Python function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tflower.driver.executable import Executable, State
from tflower.driver.modules import Modules
from tflower.driver.options import OptimizerOptions
from tflower.driver.snapshots import Snapshot
from tflower.driver.sources import Source, open_source
from tflower.driver.versions import stated_shapes
from tflower.passes.cpu.quantize import require_nodes
from tflower.runtime import dtypes
from tflower.runtime.collection import without_collection
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.native import callbacks
from tflower.runtime.native.calling import Named
from tflower.runtime.native.feeds import in_order
from tflower.runtime.os.files import FilePath
from tflower.runtime.os.forking import renewed_lock

PyFuncs = Mapping[str, Callable[..., Any]]
Shapes = Mapping[str, Sequence[int | None]]


class Model(Named):
    """What `load` gives. `model(x, y)` takes the `inputs` in order, and gives one array or a tuple of several.

    It is compiled on first use, for the shapes that it is given. Any number of threads may call it at once.
    """

    def __init__(
        self,
        source: Source,
        py_funcs: PyFuncs | None,
        options: OptimizerOptions | None,
        precision: str = "exact",
        threads: int | None = None,
        shapes: Shapes | None = None,
        keep_exact: Sequence[str] = (),
        saved: Snapshot | None = None,
    ) -> None:
        self.inputs, self.outputs = source.inputs, source.outputs
        self._source, self._options, self._saved = source, OptimizerOptions.of(options), saved
        self._modules = Modules(source.module([dtypes.float32] * len(source.inputs)), source.initializer())
        py_funcs = callbacks.as_py_funcs(py_funcs)
        callbacks.require_bound(py_funcs, self._modules.tokens())
        variables = saved.variables_for(source) if saved else source.variables(self._modules)
        self._state = State(py_funcs, variables, precision, threads, require_nodes(self._modules.main, keep_exact))
        self._by_dtypes: dict[tuple[dtypes.DType, ...], Executable] = {}
        self._lock, self._is_started = renewed_lock(), False
        main, initializer = self._modules
        self._main = Executable(main, self._state, self._options, unwrap=True)
        self._initializer = initializer and Executable(initializer, self._state, self._options)
        self._shapes = shapes
        self._switch_to(self._call_first)
        if shapes is not None and not saved:
            self._prepare(shapes)

    def _prepare(self, shapes: Shapes) -> None:
        """The init op comes first, as the variables that it sets are no constants."""
        if self._source.untyped:
            raise InvalidArgumentError(f"shapes= cannot compile for {self._source.untyped}: the graph has no dtype")
        stated = stated_shapes(shapes, self._main.inputs)
        if self._initializer:
            self._initializer.prepare([])
        self._main.prepare(stated)

    def _start(self) -> None:
        """The init op waits for the first use, so that loading runs none of the model's code."""
        with self._lock:
            if self._is_started:
                return
            if self._initializer:
                self._initializer()
            if self._saved:
                self._saved.restore(self._state, self._source)
                if self._shapes is not None:
                    self._main.prepare(stated_shapes(self._shapes, self._main.inputs))
            if self._source.untyped:
                self._switch_to(self._call_untyped)
            else:
                self._main.on_switch = self._switch_to
                self._switch_to(self._main)
            self._is_started, self._saved, self._initializer = True, None, None

    def _call_first(self, *values: Any) -> Any:
        self._start()
        return self(*values)

    def _call_untyped(self, *values: Any) -> Any:
        """Some input's dtype is told by nothing in the graph."""
        if len(values) != len(self.inputs):
            raise InvalidArgumentError(f"Expected {len(self.inputs)} inputs {self.inputs}, but got {len(values)}")
        try:
            fed = tuple(dtypes.as_dtype(np.asarray(value).dtype) for value in values)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"Cannot tell the dtypes of {self._source.untyped}: {error}") from None
        if fed not in self._by_dtypes:
            self._by_dtypes[fed] = Executable(self._source.module(fed), self._state, self._options, unwrap=True)
        return self._by_dtypes[fed](*values)

    def apply(self, *inputs: Any, name: str = "model") -> Any:
        """Build the model's ops on tensors, in the default `tflower.v1` graph or the function being defined.

        It takes and gives what a call does, or what `run` does if it is given one dict. The applications of one `name`
        in a graph share their variables and tables, which start as copies of the model's.
        """
        from tflower.v1.applying import apply_model  # Most programs never need the graph API.

        self._start()
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            results = apply_model(self._source, self._state, in_order(inputs[0], self.inputs), name)
            return dict(zip(self.outputs, results))
        results = apply_model(self._source, self._state, inputs, name)
        return results[0] if len(results) == 1 else tuple(results)

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled code stays behind: the processor may differ where the model lands."""
        self._start()
        saved = Snapshot.of(self._state, self._source, self._modules)
        return Model, (
            self._source,
            self._state.py_funcs,
            self._options,
            self._state.backend.precision,
            self._state.threads,
            self._shapes,
            self._state.backend.exact_nodes,
            saved,
        )

    def __repr__(self) -> str:
        return f"<tflower.Model {', '.join(self.inputs)} -> {', '.join(self.outputs)}>"


@without_collection()
def load(
    path: FilePath,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    checkpoint: FilePath | None = None,
    py_funcs: PyFuncs | None = None,
    options: OptimizerOptions | None = None,
    *,
    shapes: Shapes | None = None,
    function: str | None = None,
    threads: int | None = None,
    precision: str = "exact",
    keep_exact: Sequence[str] = (),
) -> Model:
    """Open a GraphDef, a MetaGraph, a SavedModel or IR text.

    `inputs` and `outputs` are tensor names (`x` means `x:0`) or the signature's keys. They default to the signature,
    or else to the placeholders and the tensors that nothing consumes. `py_funcs` binds the tokens of `PyFunc` nodes.
    `shapes` gives inputs' shapes, with None for a size that varies, and has the model compiled for them at once.
    `function` is the path of a SavedModel's saved function, to call in place of a signature.
    A `precision` other than "exact" lets results differ from TensorFlow's, for speed. The weights of the nodes and
    scopes in `keep_exact` keep all their bits. A call uses at most `threads`.
    """
    source = open_source(path, inputs, outputs, signature, checkpoint, function=function)
    return Model(source, py_funcs, options, precision, threads, shapes, keep_exact)
