"""Lists as tensors. StableHLO has only values, so each list that a region changes becomes part of its state."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import IF, WHILE, Block, Dim, Op, Type, Value
from tflower.compiler.ir.printer import print_type
from tflower.compiler.ir.rewriting import Substitution
from tflower.runtime import dtypes
from tflower.runtime.errors import UnimplementedError

_WRITES = (p.LIST_SET, p.LIST_RESIZE)
_ON_LISTS = (*_WRITES, p.LIST_NEW, p.LIST_COPY, p.LIST_SIZE, p.LIST_HAS, p.LIST_GET, p.LIST_LOCK, p.LIST_UNLOCK)


def is_list(value: Value) -> bool:
    return value.dtype is dtypes.variant


def thread_lists(body: Block) -> Block:
    """A function's body without lists. One that gets lists from outside is left as it is, to be reported."""
    ops = list(body.walk())
    outside = [
        *body.params,
        *body.results,
        *(r for op in ops if op.kind not in (*_ON_LISTS, IF, WHILE) for r in op.results),
    ]
    if any(map(is_list, outside)) or not any(op.kind is p.LIST_NEW for op in ops):
        return body
    threading = _Threading(_Families(body))
    threaded = threading.values.copy_block(Block(body.params))
    with building(threaded):
        threading.run(body)
    threaded.results = [threading.values[result] for result in body.results]
    return threaded


def _has_lists(op: Op) -> bool:
    inside = (inner for region in op.regions for inner in region.walk())
    return any(is_list(value) for each in (op, *inside) for value in (*each.operands, *each.results))


def _refuse(op: Op, what: str) -> UnimplementedError:
    return UnimplementedError(f"StableHLO has no form for {what}", node=op.node or None)


def _follow(links: dict[Value, Value], value: Value) -> Value:
    path = []
    while value in links:
        path.append(value)
        value = links[value]
    links.update(dict.fromkeys(path, value))
    return value


class _Families:
    """Which references are certain to be one list, and which lists must hold the same type of element."""

    def __init__(self, body: Block) -> None:
        self._same: dict[Value, Value] = {}
        self._related: dict[Value, Value] = {}
        for op in reversed(list(body.walk())):  # Each op after those of its regions.
            self._link(op)
        self._elements: dict[Value, Type] = {}
        for op in body.walk():
            if op.kind is p.LIST_SET:
                self._include(op, op.operands[1])
        for op in body.walk():
            if op.kind is p.LIST_GET and _follow(self._related, op.operand) not in self._elements:
                self._include(op, op.result)

    def identity(self, reference: Value) -> Value:
        return _follow(self._same, reference)

    def element(self, reference: Value) -> Type:
        return self._elements.get(_follow(self._related, reference), Type(dtypes.bool_, ()))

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

    def _include(self, op: Op, element: Value) -> None:
        if is_list(element):
            raise _refuse(op, "a list of lists, such as the gradient of a TensorArray")
        known = self._elements.setdefault(_follow(self._related, op.operand), element.type)
        if element.is_box or known != element.type:
            raise _refuse(op, f"a list whose elements may differ in shape: {print_type(known)}, {element}")


class _Slots(NamedTuple):
    data: Value  # [slots, ...]
    held: Value  # Whether each slot has been written.


class _Threading:
    """A reference that is not always the same list is passed as a copy of the list.

    That is right as long as neither side changes it afterwards, which TensorFlow's lists keep to. `shared` checks it.
    """

    def __init__(self, families: _Families) -> None:
        self.families = families
        self.values = Substitution()
        self.lists: dict[Value, _Slots] = {}
        self.shared: set[Value] = set()
        self.changing: list[Value] = []  # The lists that the loops around change.

    def run(self, block: Block) -> None:
        for op in block.ops:
            current().node = op.node
            if op.kind in _ON_LISTS:
                self.on_list(op)
            elif op.regions and _has_lists(op):
                (self.branch if op.kind is IF else self.loop)(op)
            else:
                current().append(self.values.copy_op(op))

    def on_list(self, op: Op) -> None:
        (index,) = [self.values.dim(index) for index in op.indices] or [0]
        if op.kind is p.LIST_NEW:
            self.define(op.result, self.empty(op, index))
            return
        identity = self.families.identity(op.operand)
        data, held = self.lists[identity]
        size, *shape = data.shape
        zeros = [0] * len(shape)
        if op.kind in _WRITES and identity in self.shared:
            raise _refuse(op, "a change to a list that has several names")
        if op.kind is p.LIST_COPY:
            self.define(op.result, self.lists[identity])
        elif op.kind is p.LIST_SIZE:
            self.values.replace(op.results, [core.scalar(size, dtypes.int64)])
        elif op.kind is p.LIST_HAS:
            inside = (core.scalar(index, dtypes.int64) >= 0) & (index < size)
            self.values.replace(op.results, [inside & core.gather(held, [core.scalar(index, dtypes.int64)])])
        elif op.kind is p.LIST_GET:
            self.values.replace(op.results, [core.pick(data, index)])
        elif op.kind is p.LIST_RESIZE:
            self.lists[identity] = _Slots(core.pad(data, [0, *zeros], [index, *shape]), core.pad(held, [0], [index]))
        elif op.kind is p.LIST_SET:
            row = core.reshape(self.values[op.operands[1]], [1, *shape])
            written = core.update(held, core.full([1], True, dtypes.bool_), [index])
            self.lists[identity] = _Slots(core.update(data, row, [index, *zeros]), written)

    def empty(self, op: Op, size: Dim) -> _Slots:
        element = Value(self.values.type(self.families.element(op.result)))
        if element.is_box or not all(map(current().sees, element.free_dims())):
            raise _refuse(op, "a list that is made before the shape of its elements is known")
        return _Slots(core.zeros([size, *element.shape], element.dtype), core.zeros([size], dtypes.bool_))

    def define(self, reference: Value, slots: _Slots) -> None:
        self.lists[reference] = slots
        self.shared.discard(reference)

    def written_in(self, op: Op) -> list[Value]:
        writes = (inner for region in op.regions for inner in region.walk() if inner.kind in _WRITES)
        identities = dict.fromkeys(self.families.identity(write.operand) for write in writes)
        return [identity for identity in identities if identity in self.lists]

    def travels(self, name: Value) -> bool:
        """Whether a result or a parameter needs a place in the state, rather than being a list known outside."""
        return self.families.identity(name) is name

    def pack(self, op: Op, values: Iterable[Value], written: Sequence[Value]) -> list[Value]:
        """The state that stands for `values`, which pair with the op's results, and for the lists it changes."""
        state: list[Value] = []
        for value, result in zip(values, op.results):
            if not is_list(value):
                state.append(self.values[value])
            elif self.travels(result):
                identity = self.families.identity(value)
                if identity in self.changing:
                    raise _refuse(op, "a change to a list that has several names")
                self.shared.add(identity)
                state += self.lists[identity]
        return state + [part for identity in written for part in self.lists[identity]]

    def unpack(self, names: Iterable[Value], written: Sequence[Value], state: Sequence[Value]) -> None:
        parts = iter(state)
        for name in names:
            if not is_list(name):
                self.values.replace([name], [next(parts)])
            elif self.travels(name):
                self.lists[name] = _Slots(next(parts), next(parts))
                self.shared.add(name)
        self.lists.update({identity: _Slots(next(parts), next(parts)) for identity in written})

    def traced(
        self, block: Block, written: Sequence[Value], ending: Callable[[], list[Value]]
    ) -> Callable[..., list[Value]]:
        """A region as a function of its state. What it does to the lists outside shows only in what it gives."""

        def trace(*state: Value) -> list[Value]:
            outside = dict(self.lists)
            if state:
                self.unpack(block.params, written, state)
            self.run(block)
            results = ending()
            self.lists = outside
            return results

        return trace

    def branch(self, op: Op) -> None:
        written = self.written_in(op)
        first, second = op.regions
        if_true = self.traced(first, written, lambda: self.pack(op, first.results, written))
        if_false = self.traced(second, written, lambda: self.pack(op, second.results, written))
        self.unpack(op.results, written, core.cond(self.values[op.operand], if_true, if_false))

    def loop(self, op: Op) -> None:
        written, (test, step) = self.written_in(op), op.regions
        if any(inner.kind in _WRITES for inner in test.walk()):
            raise _refuse(op, "a loop whose condition changes a list")
        self.changing += written
        condition = self.traced(test, written, lambda: [self.values[test.results[0]]])
        body = self.traced(step, written, lambda: self.pack(op, step.results, written))
        state = core.while_loop(lambda *state: condition(*state)[0], body, self.pack(op, op.operands, written))
        del self.changing[len(self.changing) - len(written) :]
        self.unpack(op.results, written, state)
