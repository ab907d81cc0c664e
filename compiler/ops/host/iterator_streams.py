"""TensorFlow makes a dataset's functions anew for each iterator, so each has its own streams of seeded numbers."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Any

from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import Substitution, copy_module
from tflower.compiler.ops.random.philox import is_seeded
from tflower.runtime import dtypes


def for_one_iterator(dataset: Value) -> tuple[Value, list[Op]]:
    """The dataset, made again from its first step that has seeded ops; and those ops, which no other iterator runs."""
    makers, seeded, copies = [dataset.op] if dataset.op else [], list[Op](), Substitution()
    sources: dict[Op, list[Op]] = {}
    for maker in makers:
        sources[maker] = [x.op for x in maker.operands if x.dtype is dtypes.resource and x.op]
        makers += (source for source in sources[maker] if source not in makers)
    for maker in TopologicalSorter(sources).static_order():
        count, attrs = len(seeded), _with_own_streams(maker.attrs, seeded)
        if len(seeded) > count or any(copies[x] is not x for x in maker.operands):
            copy = copies.copy_op(maker)
            copy.attrs = attrs
            current().append(copy)
    return copies[dataset], seeded


def _with_own_streams(attrs: Mapping[str, Any], seeded: list[Op]) -> dict[str, Any]:
    """The attributes with copies of their functions, whose seeded ops are renamed and added to `seeded`."""

    def copied(value: Any) -> Any:
        if isinstance(value, tuple) and any(isinstance(item, Module) for item in value):
            return tuple(map(copied, value))
        if not isinstance(value, Module) or not value.functions:
            return value
        for op in (function := copy_module(value)).walk():
            op.attrs = _with_own_streams(op.attrs, seeded)
            if is_seeded(op):
                op.node = f"{op.node}, for {current().node}"  # A stream is kept under its op's name.
                seeded.append(op)
        return function

    return {name: copied(value) for name, value in attrs.items()}
