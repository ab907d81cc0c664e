"""A model as a command line describes it."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tflower.compiler.codegen.program.modules import ports_of
from tflower.compiler.frontend.graph.shapes import are_compatible, merge_shapes
from tflower.compiler.frontend.translation.endpoints import find_tensor
from tflower.compiler.ir.nodes import Module, Type
from tflower.compiler.ir.printer import print_type
from tflower.driver.backends import Cpu
from tflower.driver.executable import Executable, State
from tflower.driver.modules import Modules
from tflower.driver.pipeline import Observer, Pipeline, Specialization
from tflower.driver.readiness import require_files, require_state
from tflower.driver.sources import open_source
from tflower.passes.core.lower import NeedsInputs, lower
from tflower.passes.cpu.quantize import require_nodes
from tflower.passes.graph.prune import prune
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError, NotFoundError
from tflower.runtime.native import callbacks
from tflower.runtime.native.feeds import as_feed, as_feeds, in_order, position_of
from tflower.runtime.native.program import Port
from tflower.tools.commands.arguments import StatedShape, import_function, optimizer_options
from tflower.tools.commands.arrays import read_inputs


class Job:
    """`values` are those of `--input`, which need not give any."""

    def __init__(self, arguments: argparse.Namespace, targets: Sequence[str] = ()) -> None:
        named = read_inputs(arguments.input)
        self.values = {name: value for name, value in named.items() if value is not None}
        self.options, self._precision = optimizer_options(arguments), arguments.precision
        self._keep_exact = arguments.keep_exact
        inputs, outputs = list(named) or None, arguments.output or None
        self.source = open_source(
            arguments.model, inputs, outputs, arguments.signature, arguments.checkpoint, targets, arguments.function
        )
        self._bindings = dict(arguments.py_func)
        self._shapes: dict[int, StatedShape] = {}
        for name, shape in arguments.shape:
            self._state_shape(name, shape)

    def _state_shape(self, name: str, shape: StatedShape) -> None:
        """A tensor that is no input, such as a callback's result, is checked for its shape when the graph runs."""
        try:
            self._shapes[position_of(name, self.source.inputs, "input")] = shape
        except NotFoundError:
            if self.source.graph is None:
                raise
            tensor = find_tensor(self.source.graph, name)
            if tensor in self.source.feeds:
                self._shapes[self.source.feeds.index(tensor)] = shape
                return
            try:
                tensor.set_shape(shape)
            except ValueError as error:
                raise InvalidArgumentError(f"--shape does not fit '{name}': {error}") from None

    @cached_property
    def module(self) -> Module:
        """Its inputs have the shapes of `--shape`, or else of their values."""
        module = self.source.module([self._fed_dtype(name) for name in self.source.inputs])
        params, types = module.entry.body.params, []
        for position, port in enumerate(ports_of(params, self.source.inputs, "input")):
            shape = self._shapes.get(position)
            if shape is None and port.name in self.values:
                shape = as_feed(self.values[port.name], port).shape
            types.append(_refined(port, shape))
        if not any(param.bound_dims() for param in params):
            for param, type in zip(params, types):
                param.retype(type)
            return module
        return module if types == [param.type.erased() for param in params] else lower(module, types)

    def _fed_dtype(self, name: str) -> DType | None:
        if name not in self.source.untyped:
            return None
        try:
            return dtypes.as_dtype(np.asarray(self.values[name]).dtype)
        except (KeyError, TypeError, ValueError):
            raise InvalidArgumentError(f"The graph has no dtype for '{name}': give --input {name}=FILE.npy") from None

    def feeds(self, defaults: Mapping[str, Array] | None = None) -> list[Array]:
        ports = ports_of(self.module.entry.body.params, self.source.inputs, "input")
        try:
            values = in_order({**(defaults or {}), **self.values}, self.source.inputs)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{error.message}: give --input NAME=FILE.npy") from None
        return as_feeds(values, ports)

    @cached_property
    def backend(self) -> Cpu:
        return Cpu(precision=self._precision, exact_nodes=require_nodes(self.module, self._keep_exact))

    @cached_property
    def modules(self) -> Modules:
        return Modules(self.module, self.source.initializer())

    @cached_property
    def variables(self) -> dict[str, Array]:
        return self.source.variables(self.modules)

    @cached_property
    def py_funcs(self) -> dict[str, Callable[..., Any]]:
        functions = {token: import_function(target) for token, target in self._bindings.items()}
        callbacks.require_bound(functions, self.modules.tokens())
        return functions

    @cached_property
    def specialization(self) -> Specialization:
        """An input that decides the form of the code, such as an axis, is fixed at its value."""
        fixed: dict[int, Array] = {}
        while self.values and len(self.values) == len(self.source.inputs):
            try:
                lower(self.module, None, fixed)
                break
            except NeedsInputs as need:
                if need.values <= fixed.keys():
                    raise
                fixed |= {position: self.feeds()[position] for position in need.values}
        return Specialization(fixed=fixed, frozen=self.variables)

    def require_ready(self) -> None:
        """Raise what the first call is bound to, as far as that can be told without running the model."""
        variables, cores = self.variables, []
        for module in filter(None, (self.modules.initializer, self.module)):
            try:
                cores.append(lower(Pipeline(self.options).optimize(module)))
            except NeedsInputs:
                return
            prune(cores[-1])
            require_files(cores[-1])
        require_state(cores, variables)

    def new_state(self, **more_py_funcs: Callable[..., Any]) -> State:
        """As it is when the model has just been loaded."""
        backend = self.backend
        state = State({**self.py_funcs, **more_py_funcs}, self.variables, backend.precision, None, backend.exact_nodes)
        self.modules.initialize(state, self.options)
        return state

    def executable(self, observe: Observer | None = None, profile: bool = False) -> Executable:
        executable = Executable(self.module, self.new_state(), self.options, profile=profile)
        executable.pipeline = replace(executable.pipeline, observe=observe)
        return executable


def _refined(port: Port, shape: StatedShape | None) -> Type:
    if not are_compatible(shape, port.shape):
        stated, own = (print_type(Type(port.dtype, each)) for each in (shape, port.shape))
        raise InvalidArgumentError(f"--shape says that '{port.name}' is {stated}, but the model says {own}")
    return Type(port.dtype, merge_shapes(shape, port.shape))
