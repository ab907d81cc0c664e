"""Which references to lists belong together, and what their elements have in common."""

from tflower.compiler.core import primitives as p
from tflower.compiler.core.state import join_shapes
from tflower.compiler.ir.nodes import IF, WHILE, Block, Op, Type, Value, owner
from tflower.compiler.ir.printer import print_type
from tflower.runtime import dtypes
from tflower.runtime.errors import UnimplementedError


def is_list(value: Value) -> bool:
    return value.dtype is dtypes.variant


def refuse(op: Op, what: str) -> UnimplementedError:
    return UnimplementedError(f"StableHLO has no form for {what}", node=op.node or None)


def _follow(links: dict[Value, Value], value: Value) -> Value:
    path = []
    while value in links:
        path.append(value)
        value = links[value]
    links.update(dict.fromkeys(path, value))
    return value


class Families:
    """Which references are certain to be one list, and which lists must hold the same type of element."""

    def __init__(self, body: Block) -> None:
        self._same: dict[Value, Value] = {}
        self._related: dict[Value, Value] = {}
        for op in reversed(list(body.walk())):  # Each op after those of its regions.
            self._link(op)

    def identity(self, reference: Value) -> Value:
        return _follow(self._same, reference)

    def family(self, reference: Value) -> Value:
        return _follow(self._related, reference)

    def _link(self, op: Op) -> None:
        if op.kind is p.LIST_COPY:
            self._relate(op.operand, op.result)
        if op.kind is IF:
            for result, first, second in zip(op.results, *(region.results for region in op.regions)):
                self._relate(result, first, second)
                if is_list(result) and self.identity(first) is self.identity(second):
                    self._same[result] = first
        if op.kind is WHILE:
            test, step = op.regions
            for start, following, *names in zip(op.operands, step.results, step.params, test.params, op.results):
                self._relate(start, following, *names)
                if is_list(start) and self.identity(following) is names[0]:
                    self._same.update(dict.fromkeys(names, start))

    def _relate(self, first: Value, *others: Value) -> None:
        for other in others if is_list(first) else ():
            if (root := _follow(self._related, other)) is not _follow(self._related, first):
                self._related[root] = _follow(self._related, first)


class ElementTypes:
    """Of each family. A size is unknown if it may differ between elements, or is not known yet when a list is made."""

    def __init__(self, body: Block, families: Families) -> None:
        self._family = families.family
        self._elements: dict[Value, Type] = {}
        for op in body.walk():
            if op.kind is p.LIST_SET:
                self._include(op, op.operands[1])
        for op in body.walk():
            if op.kind is p.LIST_GET and self._family(op.operand) not in self._elements:
                self._include(op, op.result)
        self._forget_unseen(body, set())

    def of(self, reference: Value) -> Type:
        return self._elements.get(self._family(reference), Type(dtypes.bool_, ()))

    def _include(self, op: Op, element: Value) -> None:
        if is_list(element):
            raise refuse(op, "a list of lists")
        family = self._family(op.operand)
        known = self._elements.get(family, element.type)
        shape = join_shapes(known.shape, element.type.shape)
        if shape is None or known.dtype is not element.dtype:
            what = "a variable or list whose tensors have no one rank and dtype"
            raise refuse(op, f"{what}: {print_type(known)}, {element}")
        self._elements[family] = Type(known.dtype, shape)

    def _forget_unseen(self, block: Block, visible: set[Value]) -> None:
        visible.update(block.params)
        for op in block.ops:
            if op.kind is p.LIST_NEW:
                dtype, shape = self.of(op.result)
                seen = (
                    None if isinstance(size, Value) and owner(size) not in visible else size for size in shape or ()
                )
                self._elements[self._family(op.result)] = Type(dtype, tuple(seen))
            for region in op.regions:
                self._forget_unseen(region, visible)
            visible.update(op.results)
        visible.difference_update(block.params, *(op.results for op in block.ops))
