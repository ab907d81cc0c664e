"""A model's code: the module that a call runs, and the one that runs once before that. Internal."""

from collections.abc import Iterator
from typing import NamedTuple

from tflower.compiler.frontend.model_files.restoration import VARIABLE_OPS
from tflower.compiler.ir.nodes import Module, Op
from tflower.compiler.ops.state.variables import ANONYMOUS
from tflower.driver.executable import Executable, State
from tflower.driver.options import OptimizerOptions
from tflower.runtime.native.callbacks import HOST_PREFIX

_VARIABLE_KINDS = {f"tf.{name}" for name in VARIABLE_OPS}


class Modules(NamedTuple):
    main: Module
    initializer: Module | None

    def walk(self) -> Iterator[Op]:
        yield from self.main.walk()
        if self.initializer:
            yield from self.initializer.walk()

    def tokens(self) -> list[str]:
        """Of the Python callbacks, in either dialect."""
        tokens = dict.fromkeys(op.attrs["token"] for op in self.walk() if "token" in op.attrs)
        return [token for token in tokens if not token.startswith(HOST_PREFIX)]

    def variable_ops(self) -> list[tuple[str, Op]]:
        """Those of the `tf` dialect, each with the name that compiled code uses. Several may share one."""
        named = ((op.attrs.get("shared_name") or op.node, op) for op in self.walk() if op.kind.name in _VARIABLE_KINDS)
        return [(name, op) for name, op in named if name != ANONYMOUS]

    def initialize(self, state: State, options: OptimizerOptions | None = None) -> None:
        if self.initializer:
            Executable(self.initializer, state, options)()
